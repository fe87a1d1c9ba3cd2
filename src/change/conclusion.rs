//! What is said once a plan has run, or at once if it has no steps.

use crate::pool::time::moment::Moment;
use std::fmt;

use crate::objects::ObjectRef;
use crate::text::{self, Lines};

/// Pools are named by their paths.
#[derive(Clone, Debug, PartialEq)]
pub enum Conclusion {
    Paused {
        pool: String,
        /// `None` if its schedule decides what it comes back with.
        replicas: Option<i32>,
        already: bool,
        until: Option<Moment>,
        resume: String,
    },
    /// With the next count, and its time.
    AsScheduled {
        pool: String,
        replicas: u16,
        next: Option<(u16, String)>,
    },
    ScheduleRests {
        pool: String,
        resume: String,
    },
    Unscheduled {
        pool: String,
    },
    /// `left` is set for a boost that ran already.
    Boosted {
        pool: String,
        starts: u32,
        left: Option<usize>,
        from: Option<String>,
        until: String,
        cancel: String,
    },
    BoostsEnded {
        pool: String,
        count: usize,
    },
    AgentInstalled {
        already: bool,
        logs: String,
    },
    NothingToRecord {
        pool: String,
    },
    NotPaused {
        pool: String,
        replicas: i32,
    },
    Resumed {
        pool: String,
        replicas: i32,
    },
    /// A running CPA takes it from here.
    FloorMoved {
        pool: String,
        floor: i32,
        effect: CpaEffect,
    },
    Scaled {
        pool: String,
        replicas: i32,
        by_cpa_later: Option<i32>,
    },
    Stopped {
        workspace: ObjectRef,
        already: bool,
    },
    Cordoned {
        node: String,
        uncordon: String,
    },
    ClassSet {
        class: String,
        value: i32,
        pools: String,
        already: bool,
    },
    Installed {
        pool: String,
        already: bool,
        status: String,
    },
    Set {
        pool: String,
        settings: Vec<String>,
        already: bool,
    },
    NothingToSet {
        pool: String,
    },
    Removed {
        pools: String,
    },
    /// Why a pool was passed over, or none was found.
    LeftAlone(Lines),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum CpaEffect {
    Keeps(i32),
    Sets { replicas: i32, within_seconds: u64 },
    Unknown,
}

impl Conclusion {
    pub fn lines(&self) -> Lines {
        let counted = |replicas: &i32| text::count(*replicas, "replica");
        let yet = |already: &bool| if *already { "already " } else { "" };
        match self {
            Self::Paused { pool, already, until: Some(until), resume, .. } => Lines::new(format!(
                "{pool} is {}paused until {until}. To bring it back sooner:",
                yet(already)
            ))
            .with_command(resume),
            Self::AsScheduled { pool, replicas, next } => {
                let next =
                    next.as_ref().map_or_default(|(count, time)| format!(" now, and {count} from {time}"));
                Lines::new(format!(
                    "The schedule of {pool} gives {}{next}.",
                    text::count(*replicas, "placeholder")
                ))
            }
            Self::ScheduleRests { pool, resume } => Lines::new(format!(
                "{pool} has the schedule, but is paused by hand, which outranks it. To end the pause:"
            ))
            .with_command(resume),
            Self::Unscheduled { pool } => Lines::new(format!("{pool} no longer has a schedule.")),
            Self::Boosted { pool, starts, left, from, until, cancel } => {
                let size = text::count(*starts, "start");
                let state = match (left, from) {
                    (Some(left), _) => format!("has that boost already, with {left} of {size} left"),
                    (None, Some(from)) => format!("gets a boost of {size} from {from}"),
                    (None, None) => format!("has a boost of {size}"),
                };
                Lines::new(format!("{pool} {state}, until {until}. To end it sooner:")).with_command(cancel)
            }
            Self::BoostsEnded { pool, count: 0 } => Lines::new(format!("{pool} has no boost.")),
            Self::BoostsEnded { pool, count } => {
                Lines::new(format!("Ended {} of {pool}.", text::count(*count, "boost")))
            }
            Self::AgentInstalled { already, logs } => {
                Lines::new(format!("The agent is {}installed. To see what it does:", yet(already)))
                    .with_command(logs)
            }
            Self::Paused { pool, replicas: None, already, resume, .. } => {
                Lines::new(format!("{pool} is {}paused. To return it to its schedule:", yet(already)))
                    .with_command(resume)
            }
            Self::Paused { pool, replicas: Some(replicas), already, until: None, resume } => Lines::new(
                format!("{pool} is {}paused. To bring its {} back:", yet(already), counted(replicas)),
            )
            .with_command(resume),
            Self::NothingToRecord { pool } => {
                Lines::new(format!("{pool} is already at 0 replicas, so there is no count to record."))
            }
            Self::NotPaused { pool, replicas } => {
                Lines::new(format!("{pool} is not paused; it has {}.", counted(replicas)))
            }
            Self::Resumed { pool, replicas } => {
                Lines::new(format!("{pool} is resumed with {}.", counted(replicas)))
            }
            Self::FloorMoved { pool, floor, effect } => {
                Lines::new(format!("The floor of {pool} is {floor}. {effect}"))
            }
            Self::Scaled { pool, replicas, by_cpa_later } => {
                let later = by_cpa_later.map_or_default(|count| format!(" Once CPA runs, it sets {count}."));
                Lines::new(format!("{pool} has {}.{later}", counted(replicas)))
            }
            Self::Stopped { workspace, already } => {
                Lines::new(format!("{workspace} is {}stopped. Its volume is kept.", yet(already)))
            }
            Self::Cordoned { node, uncordon } => {
                Lines::new(format!("{node} is cordoned. To use it again instead:")).with_command(uncordon)
            }
            Self::ClassSet { class, value, pools, already } => {
                let state = if *already { "already" } else { "now" };
                Lines::new(format!(
                    "PriorityClass {class} {state} has value {value}, and so has every placeholder of {pools}."
                ))
            }
            Self::Installed { pool, already, status } => {
                Lines::new(format!("{pool} is {}installed. To see its warm starts:", yet(already)))
                    .with_command(status)
            }
            Self::Set { pool, already, settings } => {
                Lines::new(format!("{pool} {}has these settings:", yet(already))).with_list(settings)
            }
            Self::NothingToSet { pool } => {
                Lines::new(format!("{pool} has no rollout to finish, and no flag names a change."))
            }
            Self::Removed { pools } => Lines::new(format!("Removed {pools}.")),
            Self::LeftAlone(why) => why.clone(),
        }
    }
}

impl fmt::Display for CpaEffect {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Keeps(replicas) => write!(f, "With the nodes there are now, CPA keeps it at {replicas}."),
            Self::Sets { replicas, within_seconds } => {
                write!(f, "CPA sets {} within {within_seconds}s.", text::count(*replicas, "replica"))
            }
            Self::Unknown => f.write_str("What CPA sets depends on nodes that could not be read."),
        }
    }
}
