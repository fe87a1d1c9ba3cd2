//! The little history that the pods which run now give.

use crate::snapshot::history::History;
use anyhow::Result;

use crate::capacity::view::View;
use crate::objects::{Node, Pod};
use crate::scheduling::requests;
use crate::snapshot::history::{Binding, PastNode, PastPod, Seconds, Size};
use crate::snapshot::{AskAll, Scope, Snapshot};

pub const SOURCE: &str = "the pods that run now";

pub fn history(snapshot: &Snapshot, length: Seconds) -> Result<History> {
    let (view, now) = (View::find(snapshot, None), snapshot.now().as_second());
    let rooms = view.pools.all.iter().map(|pool| view.rooms_of(pool)).ask_all();
    let (mut pods, mut rooms) = (snapshot.list::<Pod>(Scope::unbound())?, rooms?.concat());
    rooms.sort_by_key(|(node, _)| node.name());
    rooms.dedup_by_key(|(node, _)| node.name());
    pods.extend(rooms.iter().flat_map(|(_, room)| room.pods.iter().copied()));
    let node = |(node, _): &(&Node, _)| PastNode {
        name: node.name().into(),
        created: node.metadata.creation_timestamp.as_second(),
        gone: now,
        allocatable: (&node.allocatable()).into(),
        ..PastNode::default()
    };
    Ok(History {
        source: SOURCE.into(),
        from: now - length,
        to: now,
        covered: std::iter::once(now - length..now + 1).collect(),
        images: Vec::new(),
        nodes: rooms.iter().map(node).collect(),
        pods: pods
            .into_iter()
            .filter(|it| it.is_active() && !it.is_per_node())
            .filter_map(|it| past_of(it, now))
            .collect(),
    })
}

/// `None` after a restart, which leaves no trace of the first start.
fn past_of(pod: &Pod, now: Seconds) -> Option<PastPod> {
    let main =
        pod.spec.containers.iter().rev().max_by_key(|it| Size::from(&requests::asked(&it.resources)))?;
    let (status, created) = (pod.status.container(&main.name), pod.metadata.creation_timestamp.as_second());
    let scheduled = pod.status.conditions.iter().find(|it| it.r#type == "PodScheduled");
    let at = scheduled.map_or(created, |it| it.last_transition_time.as_second().max(created));
    status.is_none_or(|it| it.restart_count == 0).then(|| PastPod {
        namespace: pod.metadata.namespace.clone(),
        name: pod.metadata.name.clone(),
        owner: pod.metadata.controller().map_or_default(|it| format!("{}/{}", it.kind, it.name)),
        image: main.image.clone(),
        size: (&requests::of_pod(pod)).into(),
        created,
        bound: pod.is_bound().then(|| Binding { node: pod.spec.node_name.clone(), at }),
        started: status.and_then(|it| it.state.running.as_ref()).map(|it| it.started_at.as_second()),
        gone: now,
    })
}
