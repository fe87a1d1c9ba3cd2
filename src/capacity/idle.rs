//! Where CPA comes to rest with no users, when the only pool nodes are those that placeholders keep.

use super::view::View;
use crate::autoscalers::cpa::Cpa;
use crate::autoscalers::cpa_params::{Params, Size};
use crate::objects::Node;
use crate::objects::quantity::Nanos;
use crate::pool::Pool;
use crate::scheduling::{affinity, fit, requests};
use crate::snapshot::Known;
use crate::text;

/// The nodes that CPA counts.
#[derive(Default)]
pub struct Idle {
    /// Those outside the pool, which stay.
    other_nodes: i64,
    other_cpu: Nanos,
    cpu_per_node: Nanos,
    /// The default, 0, stands for 1.
    placeholders_per_node: i64,
}

impl Idle {
    /// `None` while the pool has no node to take the size from.
    pub fn of(view: &View, pool: &Pool, cpa: &Cpa) -> Known<Option<Self>> {
        let (own, others): (Vec<&Node>, Vec<&Node>) =
            cpa.nodes(view.snapshot)?.into_iter().partition(|node| affinity::matches(pool.spec(), node));
        let Some(sample) = own.first() else { return Ok(None) };
        let per_node = match pool.is_one_per_node() {
            true => 1,
            false => fit::count(&view.room(sample)?.beside_daemons(), &requests::of_spec(pool.spec())),
        };
        Ok(Some(Self {
            other_nodes: others.len() as i64,
            other_cpu: others.iter().map(|node| node.allocatable().get("cpu")).sum(),
            cpu_per_node: sample.allocatable().get("cpu"),
            placeholders_per_node: per_node.into(),
        }))
    }

    fn nodes_for(&self, replicas: i64) -> i64 {
        let per_node = self.placeholders_per_node.max(1);
        (replicas + per_node - 1) / per_node
    }

    fn size_with(&self, replicas: i64) -> Size {
        let nodes = self.nodes_for(replicas);
        Size::new(self.other_nodes + nodes, self.other_cpu + self.cpu_per_node * Nanos::from(nodes))
    }

    /// How the formula keeps the pool above its floor, if it does.
    pub fn excess(&self, params: &Params) -> Option<String> {
        let (idle, least) = (params.settles_at(|it| self.size_with(it)), params.replicas(self.size_with(0)));
        let outcome = match params.ceiling() {
            None if idle >= Params::UNCAPPED => "it never shrinks".into(),
            _ => format!(
                "it settles at {idle} replicas on {}, not at {least}",
                text::count(self.nodes_for(idle), "idle node")
            ),
        };
        let cause = "CPA counts the nodes that only placeholders keep";
        (self.nodes_for(idle) > self.nodes_for(least))
            .then(|| format!("{cause}, so after a busy spell and with no users {outcome}"))
    }
}
