//! One node, as `status` and `why` report it.

use super::fields::{NodeStatus, Usage};
use crate::capacity::node_state::{Judged, Warmth, room_for};
use crate::capacity::room::Role;
use crate::capacity::start::Start;
use crate::objects::{INSTANCE_TYPE_LABEL, Node};
use crate::text::Reason;

pub fn plain_node(node: &Node) -> NodeStatus {
    NodeStatus {
        name: node.name().into(),
        zone: node.zone().map(Into::into),
        instance_type: node.metadata.label(INSTANCE_TYPE_LABEL).map(Into::into),
        disk_pressure: Some(node.has_disk_pressure()),
        taints: Some(node.spec.taints.iter().map(Into::into).collect()),
        ..NodeStatus::default()
    }
}

pub fn judged_node(judged: &Judged, start: &Start) -> NodeStatus {
    let (room, warmth) = (judged.room.as_ref().ok(), judged.warmth.as_ref().ok());
    NodeStatus {
        state: warmth.map(Warmth::state),
        reason: warmth.filter(|it| **it != Warmth::Warm).map(Warmth::to_string),
        code: warmth.map(Warmth::code),
        image: Some(judged.presence()),
        warm_starts: judged.warm_starts().ok(),
        placeholders: room
            .map(|room| room.occupants.iter().filter(|it| it.role == Role::Placeholder).count()),
        // Which resource is scarcest depends on whom the start can preempt.
        capacity: room.filter(|_| start.priority.is_ok()).map(|room| {
            let free = room_for(room, start);
            let scarcest = start.requests.iter().min_by_key(|(name, amount)| free.get(name) / amount);
            Usage {
                allocatable: room.allocatable.clone(),
                used: room.taken_by(|it| it.role != Role::Placeholder),
                placeholders: room.taken_by(|it| it.role == Role::Placeholder),
                scarcest: scarcest.map_or("cpu", |(name, _)| name).into(),
            }
        }),
        ..plain_node(judged.node)
    }
}
