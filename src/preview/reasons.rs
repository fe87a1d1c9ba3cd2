//! Why a change of nodes has an effect.

use std::fmt;

use serde::Serialize;
use strum::IntoStaticStr;

use crate::objects::Taint;
use crate::scheduling::affinity::{Exclusion, Mismatch};
use crate::text;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub enum Why {
    AlreadyMismatched(Mismatch),
    DaemonSetLeaves {
        exclusion: Exclusion,
        returns: bool,
    },
    Untolerated(Taint, Prospect),
    ToleratedBriefly(Taint, i64, Prospect),
    StopsMatching(Mismatch, Prospect),
    StartsToSuit,
    /// With the NodePools that could still make a node, if there are NodePools.
    NoNodeLeft {
        lost: Exclusion,
        /// Where a volume keeps it.
        confined_to: Option<String>,
        closed: Option<String>,
        makers: Option<Vec<String>>,
    },
    TopologyKey {
        rule: Rule,
        key: String,
        value: Option<String>,
    },
    VolumeStopsMatching {
        rule: Mismatch,
        claim: String,
        mounted_by: Option<String>,
        is_stranded: bool,
    },
    Pool(PoolChange),
    MachinePutsBack {
        machine: String,
        key: String,
        value: String,
    },
    KubeletPutsBack(String, When),
}

/// Who replaces a pod and where that can go, unless it belongs to its node.
pub type Prospect = Option<(Replacer, Refuge)>;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Replacer {
    Nobody,
    Controller,
    Job,
    Other(String),
}

/// Where a pod could go after the change.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Refuge {
    Node,
    /// Only these nodes, which are cordoned, unhealthy or leaving.
    Closed(String),
    None,
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Rule {
    Spread,
    Affinity,
    AntiAffinity,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum When {
    WithinSeconds,
    AtRestart,
    AtRestartIfOwn,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct PoolChange {
    /// The start that the figures are for, where the pool serves several.
    pub start: Option<String>,
    pub warm_starts: Option<BeforeAndAfter>,
    pub leaving: Vec<String>,
    pub joining: Vec<String>,
    /// CPA's, before and after.
    pub targets: Vec<[i64; 2]>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct BeforeAndAfter {
    pub before: Option<u32>,
    pub after: Option<u32>,
    /// Known from the changed nodes alone, so even when the totals are not.
    #[serde(skip)]
    pub gain: Option<i64>,
    pub drops: bool,
}

impl fmt::Display for Why {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::AlreadyMismatched(rule) => write!(f, "{rule} does not match"),
            Self::DaemonSetLeaves { exclusion, returns } => {
                match exclusion {
                    Exclusion::Labels(rule) => write!(f, "its DaemonSet's {rule} stops matching")?,
                    Exclusion::Taint(taint) => write!(f, "its DaemonSet does not tolerate {taint}")?,
                }
                f.write_str(if *returns { "; a new one starts once the label is put back" } else { "" })
            }
            Self::Untolerated(taint, prospect) => {
                write!(
                    f,
                    "it does not tolerate {taint}, and disruption budgets do not apply{}",
                    outlook(prospect)
                )
            }
            Self::ToleratedBriefly(taint, seconds, prospect) => {
                let delay = text::seconds(*seconds);
                write!(f, "it tolerates {taint} for only {delay}, and is deleted then{}", outlook(prospect))
            }
            Self::StopsMatching(rule, prospect) => write!(f, "{rule} stops matching{}", outlook(prospect)),
            Self::StartsToSuit => f.write_str("the node starts to suit it"),
            Self::NoNodeLeft { lost, confined_to, closed, makers } => {
                match lost {
                    Exclusion::Labels(rule) => write!(f, "{rule} stops matching, and ")?,
                    Exclusion::Taint(taint) => write!(f, "it does not tolerate {taint}, and ")?,
                }
                match closed {
                    Some(names) => write!(f, "the only nodes left for it are closed ({names})")?,
                    None => f.write_str("no node is left for it")?,
                }
                confined_to.iter().try_for_each(|place| write!(f, " in {place}, where its volume is"))?;
                match makers.as_deref() {
                    None => Ok(()),
                    Some([]) => f.write_str("; no NodePool could make one"),
                    Some(able) => write!(f, "; NodePool {} could still make one", text::some_of(able)),
                }
            }
            Self::TopologyKey { rule, key, value } => {
                let (rule, without_key) = match rule {
                    Rule::Spread => ("topology spread", "refuses"),
                    Rule::Affinity => ("pod affinity", "refuses"),
                    Rule::AntiAffinity => ("pod anti-affinity", "does not restrict"),
                };
                match value {
                    Some(value) => write!(
                        f,
                        "its required {rule} uses {key}, so new pods will see the node as part of {value:?}"
                    ),
                    None => write!(f, "its required {rule} uses {key}, and {without_key} a node without it"),
                }
            }
            Self::VolumeStopsMatching { rule, claim, mounted_by, is_stranded } => {
                write!(f, "{rule} stops matching for claim {claim}: ")?;
                match (mounted_by, is_stranded) {
                    (Some(pod), true) => {
                        write!(f, "pod {pod} keeps its mount, but no node can mount it again")
                    }
                    (Some(pod), false) => {
                        write!(f, "pod {pod} keeps its mount, but cannot mount it here again")
                    }
                    (None, _) => f.write_str("no node can mount it"),
                }
            }
            Self::Pool(change) => change.fmt(f),
            Self::MachinePutsBack { machine, key, value } => {
                write!(f, "Machine {machine} puts {key}={value} back; change it there")
            }
            Self::KubeletPutsBack(key, when) => {
                let when = match when {
                    When::WithinSeconds => "within seconds",
                    When::AtRestart => "when it restarts",
                    When::AtRestartIfOwn => "when it restarts, if it has a value of its own",
                };
                write!(f, "the kubelet puts {key} back {when}")
            }
        }
    }
}

fn outlook(prospect: &Prospect) -> String {
    let Some((replacer, refuge)) = prospect else { return String::new() };
    let replacement = match replacer {
        Replacer::Nobody => "nothing will replace it".into(),
        Replacer::Controller => "a controller will replace it".into(),
        Replacer::Job => "its Job will start it over, if it has retries left".into(),
        Replacer::Other(kind) => format!("its {kind} may replace it"),
    };
    match refuge {
        Refuge::Node => format!("; {replacement}; another node matches"),
        Refuge::Closed(names) => {
            format!("; {replacement}; the only other nodes that match are closed ({names})")
        }
        Refuge::None => format!("; {replacement}; no other node matches"),
        Refuge::Unknown => format!("; {replacement}; the other nodes could not be read"),
    }
}

impl fmt::Display for PoolChange {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let starts = self.warm_starts.map(|starts| match (starts.before.zip(starts.after), starts.gain) {
            (Some((before, after)), _) => format!("warm starts {before} → {after}"),
            (None, Some(gain)) => format!("warm starts {gain:+}"),
            (None, None) => "warm starts unknown".into(),
        });
        let starts =
            starts.map(|starts| starts + &self.start.as_ref().map_or_default(|name| format!(" for {name}")));
        let moves = [("leaving", &self.leaving), ("joining", &self.joining)]
            .into_iter()
            .filter(|(_, it)| !it.is_empty());
        let moves = moves.map(|(verb, nodes)| format!("{verb} the pool: {}", text::some_of(nodes)));
        let targets = self.targets.iter().map(|[before, after]| format!("CPA's target {before} → {after}"));
        f.write_str(&text::joined(starts.into_iter().chain(moves).chain(targets), "; "))
    }
}
