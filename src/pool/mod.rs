//! What a pool is, how pools are found, and their records. No I/O.

pub mod agent_access;
pub mod baseline;
pub mod boost;
pub mod candidate;
pub mod config;
pub mod cpa_trust;
pub mod discovery;
pub mod heartbeat;
pub mod installed_agent;
pub mod names;
pub mod partial;
pub mod past;
pub mod problem;
pub mod record;
pub mod schedule;
pub mod standing;
pub mod time;
pub mod timing;
pub mod unfinished;
pub mod validation;

use anyhow::Result;

use self::config::PoolConfig;
use self::cpa_trust::IgnoredCpa;
use self::names::StartName;
use self::record::{Intent, Pause, Record};
use self::standing::Lack;
use crate::autoscalers::cpa::Cpa;
use crate::autoscalers::karpenter::DO_NOT_DISRUPT;
use crate::objects::quantity::{MILLI, Nanos, UNIT};
use crate::objects::{
    HOSTNAME_LABEL, HorizontalPodAutoscaler, Image, Kind, Node, ObjectRef, Pod, PodSpec, Reference,
    Resources, Selector, Workload, images_of,
};
use crate::scheduling::matching::matching_nodes;
use crate::scheduling::{owner, requests};
use crate::snapshot::{AskAll, Known, PastGap, Scope, Snapshot};

/// A Deployment or StatefulSet of placeholders.
#[derive(Clone, Debug)]
pub struct Pool<'a> {
    pub workload: Workload<'a>,
    /// The CPAs that target it. More than one is a fault, but must still be stopped.
    pub cpas: Vec<Cpa<'a>>,
    /// Set if nothing but a pause record makes it a pool. It can be resumed, but its pods may be real.
    pub doubt: Option<Lack>,
    pub ignored_cpas: Vec<IgnoredCpa>,
    pub config: PoolConfig<'a>,
}

impl PartialEq for Pool<'_> {
    fn eq(&self, other: &Self) -> bool {
        let (own, other) = (&self.workload, &other.workload);
        own.kind == other.kind
            && own.metadata.name == other.metadata.name
            && own.metadata.namespace == other.metadata.namespace
    }
}

impl<'a> Pool<'a> {
    pub fn path(&self) -> String {
        self.workload.metadata.path()
    }

    pub fn namespace(&self) -> &'a str {
        &self.workload.metadata.namespace
    }

    pub fn pause(&self) -> Result<Option<Pause>> {
        Ok(Pause::read(self.workload.metadata)?)
    }

    pub fn is_paused(&self) -> bool {
        self.workload.metadata.label(Pause::KEY).is_some()
    }

    /// Whether a `pause`, `resume`, `scale` or `stop` is under way, or was interrupted.
    pub fn is_changing(&self) -> bool {
        self.workload.metadata.label(Intent::KEY).is_some()
    }

    /// Whether a CPA is stopped in this pool's name.
    pub fn holds_a_cpa(&self) -> bool {
        self.cpas.iter().any(|cpa| is_stopped_for(cpa, &self.workload))
    }

    /// Whether its configuration or its pause gives an agent anything to do, now or later.
    pub fn is_timed(&self) -> bool {
        self.config.may_have_schedule()
            || self.pause().is_ok_and(|pause| pause.is_some_and(|pause| pause.is_timed()))
    }

    /// Its ConfigMap, or the one that a command would create.
    pub fn config_map(&self) -> ObjectRef {
        match self.config.config_map {
            Some(config_map) => ObjectRef::of(Kind::ConfigMap, &config_map.metadata),
            None => config::get_default_config_map(&self.workload.reference()),
        }
    }

    pub fn spec(&self) -> &'a PodSpec {
        self.workload.spec()
    }

    /// Those of its CPAs, and its own.
    pub fn workloads(&self) -> impl Iterator<Item = &Workload<'a>> {
        self.cpas.iter().map(|cpa| &cpa.workload).chain([&self.workload])
    }

    /// Those workloads, and its CPAs' ConfigMaps.
    pub fn parts(&self) -> impl Iterator<Item = ObjectRef> {
        self.workloads().map(Workload::reference).chain(self.cpas.iter().map(Cpa::config_map))
    }

    /// Whether anti-affinity keeps the placeholders to one a node.
    pub fn is_one_per_node(&self) -> bool {
        self.spec().affinity.pod_anti_affinity.required.iter().any(|term| {
            let own = &self.workload.template.metadata.labels;
            term.topology_key == HOSTNAME_LABEL
                && term.label_selector.as_ref().is_some_and(|it| it.matches(own))
        })
    }

    /// Whether a placeholder asks for enough to be in anyone's way. Some only keep a node from being empty.
    pub fn holds_room(&self) -> bool {
        is_room(&requests::of_spec(self.spec()))
    }

    /// Whether its placeholders keep Karpenter from disrupting their nodes, for good.
    pub fn is_shielded(&self) -> bool {
        self.workload.template.metadata.annotation(DO_NOT_DISRUPT) == Some("true")
    }

    /// At 0 with nothing that would bring it back, as charts ship their placeholders.
    pub fn is_switched_off(&self) -> bool {
        let has_record = self.workload.metadata.labels.keys().any(|key| key.starts_with("kubectl-warmpool/"));
        self.workload.replicas() == 0
            && self.cpas.is_empty()
            && !has_record
            && self.config.config_map.is_none()
    }

    /// Returns the starts that its configuration names. If they are unknown, the read error is noted.
    pub fn get_configured_starts(&self, snapshot: &Snapshot) -> Known<&[StartName]> {
        // A role that cannot read ConfigMaps gets the inferred starts, and the read error is listed.
        match self.config.read_error.as_ref().filter(|error| !error.is_forbidden() && !error.is_left_out()) {
            Some(error) => Err(snapshot.note(error.clone())),
            None => self.config.starts().map_err(|problem| snapshot.note(problem.to_read_error())),
        }
    }

    /// The placeholders that have not finished.
    pub fn pods(&self, snapshot: &'a Snapshot) -> Known<Vec<&'a Pod>> {
        Ok(owner::pods_of(snapshot, &self.workload)?.into_iter().filter(|pod| !pod.is_finished()).collect())
    }

    /// The nodes that the placeholders could use or do use, by name.
    pub fn nodes(&self, snapshot: &'a Snapshot) -> Known<Vec<&'a Node>> {
        let (pods, nodes) = (self.pods(snapshot), matching_nodes(snapshot, self.spec()));
        let mut nodes = nodes?;
        let used = pods?.into_iter().filter(|pod| pod.is_bound()).map(|pod| pod.spec.node_name.as_str());
        let others = used.filter(|name| !nodes.contains_key(name)).map(|name| snapshot.get::<Node>("", name));
        nodes.extend(others.ask_all()?.into_iter().flatten().map(|node| (node.name(), node)));
        Ok(nodes.into_values().collect())
    }

    pub fn horizontal_autoscalers(&self, snapshot: &'a Snapshot) -> Known<Vec<&'a HorizontalPodAutoscaler>> {
        let mut all = snapshot.list::<HorizontalPodAutoscaler>(Scope::within(self.namespace()))?;
        all.retain(|autoscaler| self.is_target_of(&autoscaler.spec.scale_target_ref));
        Ok(all)
    }

    pub fn is_target_of(&self, reference: &Reference) -> bool {
        reference.kind == self.workload.kind.name() && reference.name == self.workload.metadata.name
    }

    /// The workloads that pull for the pool. JupyterHub leaves that to a DaemonSet beside its placeholders.
    pub fn pullers(&self, snapshot: &'a Snapshot) -> Known<Vec<Workload<'a>>> {
        if self.workload.template.metadata.labels.values().all(|value| value != "user-placeholder") {
            return Ok(vec![self.workload]);
        }
        let scope = Scope::within(self.namespace())
            .labelled(Selector::equals("component", "continuous-image-puller"));
        let sets = snapshot.whole(|| Ok(snapshot.workloads(Kind::DaemonSet, scope).known_part()))?;
        Ok([vec![self.workload], sets].concat())
    }

    /// The active pods of those workloads.
    pub fn pulling_pods(&self, snapshot: &'a Snapshot) -> Known<Vec<&'a Pod>> {
        let lists = self.pullers(snapshot)?.iter().map(|it| owner::pods_of(snapshot, it)).ask_all()?;
        Ok(lists.into_iter().flatten().filter(|pod| pod.is_active()).collect())
    }

    /// The images that the pool pulls ahead of time.
    pub fn prepulled_images(&self, snapshot: &'a Snapshot) -> Known<Vec<&'a str>> {
        Ok(images_of(self.pullers(snapshot)?.into_iter().flat_map(|it| &it.spec().init_containers)))
    }

    pub fn pulls_a_tag_of(&self, snapshot: &'a Snapshot, image: &str) -> bool {
        self.prepulled_images(snapshot)
            .known_part()
            .iter()
            .any(|it| Image::new(it).shares_repository(Image::new(image)))
    }
}

/// Whether `cpa` has a pause record for `workload`.
fn is_stopped_for(cpa: &Cpa, workload: &Workload) -> bool {
    let record = Pause::read(cpa.workload.metadata).ok().flatten();
    // A record that has lost its list belongs to every target.
    record.is_some_and(|record| record.pools.is_empty() || record.pools.contains(&workload.metadata.path()))
}

/// Whether these requests are more than a token.
pub fn is_room(requests: &Resources) -> bool {
    let is_token = |(name, amount): (&str, Nanos)| match name {
        "cpu" => amount <= 50 * MILLI,
        "memory" => amount <= UNIT << 26,
        _ => false,
    };
    !requests.iter().all(is_token)
}
