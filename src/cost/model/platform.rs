//! How the cluster behaved: its nodes' size, and how long they took to come, to pull and to go.

use crate::cost::subject::Subject;
use std::collections::BTreeMap;

use serde::Serialize;

use crate::cost::usage::{self, Host, Usage};
use crate::snapshot::history::{Seconds, Size};

#[derive(Clone, Copy, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Platform {
    #[serde(skip)]
    pub allocatable: Size,
    /// What DaemonSets leave of that.
    #[serde(skip)]
    pub room: Size,
    /// From a pod that finds no room to its binding on a new node.
    pub boot_seconds: Seconds,
    /// The part of that before the Node exists.
    #[serde(skip)]
    pub launch_seconds: Seconds,
    /// From that binding to a running container.
    pub pull_seconds: Seconds,
    /// From a node's last pod to its end.
    pub release_seconds: Seconds,
    /// Whether the scheduler prefers full nodes to empty ones.
    pub packs: bool,
    /// Whether the autoscaler removes a node whose placeholders fit on others.
    pub moves_placeholders: bool,
}

impl Platform {
    /// `None` unless nodes have come. Times are medians. The autoscaler's setting serves if none has gone.
    pub fn seen_in(usage: &Usage, subject: &Subject) -> Option<Self> {
        let history = usage.history;
        let median = |times: Vec<Seconds>| usage::quantile(times, 0.5).map(|it| it.max(0));
        let (mut boots, mut launches, mut pulls, mut releases) =
            (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        let mut sizes = BTreeMap::<_, usize>::new();
        for Host { node, pods, image_at } in &usage.hosts {
            *sizes.entry((node.allocatable, node.daemons)).or_default() += 1;
            let bindings = || pods.iter().filter_map(|(pod, _)| Some((pod.bound.as_ref()?.at, pod.created)));
            // A pod that came after the node did not cause it, and may not have been its first.
            if let Some((bound, asked)) = bindings().min().filter(|(_, asked)| *asked <= node.created) {
                boots.push(bound - asked);
                launches.push(node.created - asked);
                let first_pull =
                    pods.iter().filter(|(pod, _)| pod.started.is_some() && pod.started == *image_at);
                // A DaemonSet's pull shows only in the wait of a user who came with the node.
                let is_by_daemon = subject.placeholder.pulls && !subject.placeholder.pulls_itself;
                let first_pull = first_pull.filter(|(pod, _)| {
                    !is_by_daemon || pod.bound.as_ref().is_some_and(|it| it.at - bound < 30)
                });
                pulls.extend(
                    first_pull.filter_map(|(pod, _)| Some(pod.started? - pod.bound.as_ref()?.at)).max(),
                );
            }
            if history.covers(node.gone) {
                releases.extend(pods.iter().map(|(pod, _)| node.gone - pod.gone).min());
            }
        }
        let ((allocatable, daemons), _) =
            sizes.into_iter().max_by_key(|(_, count)| *count).filter(|((it, _), _)| it.milli_cpu > 0)?;
        Some(Self {
            allocatable,
            room: allocatable - daemons,
            boot_seconds: median(boots)?.max(1),
            launch_seconds: median(launches)?,
            pull_seconds: median(pulls)?,
            release_seconds: median(releases).or(subject.release)?.max(1),
            packs: false,
            moves_placeholders: false,
        })
    }

    /// Neither habit is on record, so the replay has to tell. The usual ones come first.
    pub fn variants(self) -> [Self; 4] {
        [(false, false), (false, true), (true, false), (true, true)].map(|(packs, moves_placeholders)| Self {
            packs,
            moves_placeholders,
            ..self
        })
    }
}
