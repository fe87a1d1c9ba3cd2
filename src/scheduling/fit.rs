//! How many pods of one size fit into some room.

use std::fmt;

use super::requests;
use crate::objects::quantity::{self, Nanos, UNIT};
use crate::objects::{Pod, Resources};
use crate::text;

/// Requests together with the pod slot that every pod takes.
pub fn with_slot(requests: &Resources) -> Resources {
    let mut footprint = requests.clone();
    footprint.set("pods", UNIT);
    footprint
}

/// All that a pod takes of its node.
pub fn footprint(pod: &Pod) -> Resources {
    if pod.is_finished() { Resources::default() } else { with_slot(&requests::of_pod(pod)) }
}

/// A resource that the pod does not ask for never limits it, even on an overcommitted node.
pub fn count(room: &Resources, requests: &Resources) -> u32 {
    let fits = with_slot(requests).iter().map(|(name, amount)| room.get(name) / amount).min().unwrap_or(0);
    u32::try_from(fits.max(0)).unwrap_or(u32::MAX)
}

/// What some room lacks for one pod, shown as `cpu (needs 8, has 2)`.
#[derive(Clone, Debug, PartialEq)]
pub struct Shortfall(Vec<(String, Nanos, Nanos)>);

pub fn shortfall(room: &Resources, requests: &Resources) -> Shortfall {
    let lacking = |(name, needs): (&str, _)| {
        (room.get(name) < needs).then(|| (name.into(), needs, room.get(name).max(0)))
    };
    Shortfall(with_slot(requests).iter().filter_map(lacking).collect())
}

impl fmt::Display for Shortfall {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let part = |(name, needs, has): &(String, _, _)| {
            format!(
                "{name} (needs {}, has {})",
                quantity::readable(name, *needs),
                quantity::readable(name, *has)
            )
        };
        f.write_str(&text::joined(self.0.iter().map(part), ", "))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_scarcest_requested_resource_decides() {
        let room = Resources::from_iter([("cpu", 9 * UNIT), ("memory", -UNIT), ("pods", 3 * UNIT)]);
        for (requests, fits) in
            [("cpu=4", 2), ("cpu=1", 3), ("cpu=10", 0), ("memory=1", 0), ("a.io/gpu=1", 0)]
        {
            assert_eq!(count(&room, &requests.parse().unwrap()), fits, "{requests}");
        }
        assert_eq!(shortfall(&room, &"cpu=10".parse().unwrap()).to_string(), "cpu (needs 10, has 9)");
    }
}
