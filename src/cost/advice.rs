//! Compares sizes for a pool by replaying its starts, and says which to take.

use std::fmt;

use serde::Serialize;
use strum::IntoStaticStr;

use super::model::demand;
use super::model::fit::{self, Fit};
use super::model::platform::Platform;
use super::model::policy::Policy;
use super::model::replay::{Model, Outcome};
use super::subject::{Settings, Subject};
use super::usage::Usage;
use crate::autoscalers::cpa_params::Params;
use crate::pool::time::moment::Zone;
use crate::pool::time::week::{USUAL_LEAD_SECONDS, Week};
use crate::snapshot::Origin;
use crate::snapshot::history::{HOUR, Seconds};
use crate::text;

const FEWEST_STARTS: usize = 50;
const MOST_UNSEEN_HOURS: usize = 6;
/// How far the replay of today's settings may be from what happened: in warm share, and as a share of the node-hours.
const FARTHEST: (f64, f64) = (0.05, 0.15);

#[derive(Clone, Copy, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Prediction {
    pub warm_share: f64,
    pub node_hours: f64,
}

impl From<Outcome> for Prediction {
    fn from(outcome: Outcome) -> Self {
        Self { warm_share: outcome.warm_share(), node_hours: outcome.node_hours() }
    }
}

/// Today's settings, replayed.
#[derive(Debug, Serialize)]
pub struct Replay {
    #[serde(flatten)]
    pub outcome: Prediction,
    #[serde(flatten)]
    pub platform: Platform,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Advice {
    /// With no windows, a fixed size is best.
    #[serde(flatten)]
    pub week: Week,
    /// `None` if that is what the pool has.
    pub command: Option<String>,
    pub predicted: Prediction,
    pub no_pool: Prediction,
    pub best_fixed: Option<Fixed>,
    pub held_by_cpa: Option<HeldByCpa>,
    pub one_off_starts: usize,
    /// A pool that shares its CPA cannot have a schedule.
    pub needs_own_cpa: bool,
}

#[derive(Debug, Serialize)]
pub struct Fixed {
    pub replicas: u16,
    #[serde(flatten)]
    pub outcome: Prediction,
}

/// What comes of the advice while CPA's formula stays as it is.
#[derive(Debug, Serialize)]
pub struct HeldByCpa {
    #[serde(flatten)]
    pub outcome: Prediction,
    /// What makes CPA keep to its floor. `None` if no command does.
    pub command: Option<String>,
}

#[derive(Debug, IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub enum NoAdvice {
    NoHistory,
    StartsUnknown,
    TooShort(Seconds, usize),
    StartsAreShared,
    MostlyCold,
    TooFewStarts(usize),
    NoNodeCameAndWent,
    SettingsUnknown,
    ReplayIsFar,
    OutOfReach,
}

pub fn advise(
    usage: &Usage,
    subject: &Subject,
    origin: &Origin,
    zone: &Zone,
    target: Option<f64>,
) -> (Option<Replay>, Result<Advice, NoAdvice>) {
    let history = usage.history;
    let unseen = fit::hours_seen(history, zone).iter().filter(|it| !**it).count();
    let too_short = NoAdvice::TooShort(history.length(), unseen);
    let (Some(settings), Some(platform)) =
        (&subject.settings, Platform::seen_in(usage, subject).filter(|_| !usage.starts.is_empty()))
    else {
        return (
            None,
            Err(match () {
                () if subject.settings.is_none() => NoAdvice::SettingsUnknown,
                () if unseen > MOST_UNSEEN_HOURS => too_short,
                () if usage.starts.is_empty() => NoAdvice::TooFewStarts(0),
                () => NoAdvice::NoNodeCameAndWent,
            }),
        );
    };
    let (demand, today) =
        (demand::of(usage, &platform, zone), Policy::of_settings(settings, zone, history.to));
    let real = Prediction {
        warm_share: usage.warm() as f64 / usage.starts.len().max(1) as f64,
        node_hours: usage.node_seconds() as f64 / HOUR as f64,
    };
    let errors = |it: &Prediction| {
        ((it.warm_share - real.warm_share).abs(), (it.node_hours / real.node_hours - 1.0).abs())
    };
    let [usual, others @ ..] = platform.variants().map(|platform| {
        let model = Model { platform, placeholder: subject.placeholder, warm_within: usage.warm_within };
        (model, Prediction::from(model.replay(&demand, &today)))
    });
    // An unusual habit has to explain clearly more.
    let distance = |it: &(Model, Prediction)| errors(&it.1).0 / FARTHEST.0 + errors(&it.1).1 / FARTHEST.1;
    let (model, outcome) = others
        .into_iter()
        .fold(usual, |best, it| if distance(&it) < distance(&best) - 0.25 { it } else { best });

    let advice = match errors(&outcome) {
        _ if unseen > MOST_UNSEEN_HOURS => Err(too_short),
        _ if usage.starts.len() < FEWEST_STARTS => Err(NoAdvice::TooFewStarts(usage.starts.len())),
        _ if usage.shared * 20 > usage.starts.len() => Err(NoAdvice::StartsAreShared),
        _ if target.is_none() && real.warm_share < 0.5 => Err(NoAdvice::MostlyCold),
        (share, hours) if share > FARTHEST.0 || hours > FARTHEST.1 => Err(NoAdvice::ReplayIsFar),
        _ => {
            let fit = fit::find(&model, &demand, &today, target, zone);
            let replay = |policy: Policy| Prediction::from(model.replay(&demand, &policy));
            let commands = Commands { origin, pool: subject.path(), settings };
            // Whatever else was found, it must not cost more than what already meets the aim.
            let is_today_best = |found: &Prediction| {
                target.is_none_or(|it| outcome.warm_share >= it) && outcome.node_hours <= found.node_hours
            };
            conclude(fit, zone, &commands, replay, is_today_best, outcome)
        }
    };
    (Some(Replay { outcome, platform: model.platform }), advice)
}

fn conclude(
    fit: Fit,
    zone: &Zone,
    commands: &Commands,
    replay: impl Fn(Policy) -> Prediction,
    is_today_best: impl Fn(&Prediction) -> bool,
    today: Prediction,
) -> Result<Advice, NoAdvice> {
    let settings = commands.settings;
    let constant = |otherwise| Week {
        time_zone: zone.clone(),
        windows: Vec::new(),
        otherwise,
        lead_seconds: USUAL_LEAD_SECONDS,
    };
    let week = fit.week.or(fit.fixed.map(constant)).ok_or(NoAdvice::OutOfReach)?;
    let predicted = replay(Policy::of_week(&week, 0, None));
    let held = settings.formula.as_ref().map(|formula| HeldByCpa {
        outcome: replay(Policy::of_week(&week, 0, Some(formula))),
        command: matches!(&formula.params, Params::Linear(it) if !it.prevent_single_point_failure && !formula.is_shared)
            .then(|| commands.warmpool("set", &["--nodes-per-replica", "10000"])),
    });
    let mut advice = Advice {
        no_pool: replay(Policy::fixed(0)),
        best_fixed: fit.fixed.map(|replicas| Fixed { replicas, outcome: replay(Policy::fixed(replicas)) }),
        held_by_cpa: held.filter(|it| it.outcome.node_hours > 1.01 * predicted.node_hours),
        one_off_starts: fit.one_offs,
        needs_own_cpa: settings.formula.as_ref().is_some_and(|it| it.is_shared),
        command: Some(commands.applying(&week)),
        predicted,
        week,
    };
    if is_today_best(&predicted) {
        let week = settings.week.clone().unwrap_or(constant(settings.floor));
        advice = Advice { week, command: None, predicted: today, held_by_cpa: None, ..advice };
    }
    Ok(advice)
}

struct Commands<'a> {
    origin: &'a Origin,
    pool: String,
    settings: &'a Settings,
}

impl Commands<'_> {
    fn warmpool(&self, verb: &str, flags: &[&str]) -> String {
        self.origin.warmpool([verb, &self.pool].into_iter().chain(flags.iter().copied()))
    }

    fn applying(&self, week: &Week) -> String {
        let (otherwise, zone) = (week.otherwise.to_string(), week.time_zone.to_string());
        let (mut windows, lead) = (
            Vec::from_iter(week.windows.iter().map(ToString::to_string)),
            format!("{}m", week.lead_seconds / 60),
        );
        if windows.is_empty() && self.settings.week.is_none() {
            return self.warmpool("scale", &["--replicas", &otherwise]);
        }
        windows.extend(windows.is_empty().then(|| format!("daily={otherwise}")));
        let mut flags = Vec::from_iter(windows.iter().flat_map(|it| ["--window", it]));
        flags.extend(["--otherwise", &otherwise, "--time-zone", &zone]);
        if week.lead_seconds != self.settings.week.as_ref().map_or(USUAL_LEAD_SECONDS, |it| it.lead_seconds) {
            flags.extend(["--lead", &lead]);
        }
        self.warmpool("schedule", &flags)
    }
}

impl fmt::Display for NoAdvice {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::NoHistory => f.write_str("it needs a history from Prometheus and kube-state-metrics"),
            Self::StartsAreShared => f.write_str("too many of its starts could be another pool's"),
Self::MostlyCold => f.write_str("most starts were cold, which is no share to keep; give a --target, or a longer --warm-within"),
Self::StartsUnknown => f.write_str("the pool's starts are unknown"),
            Self::TooShort(covered, unseen) => write!(
                f,
                "the history covers {}, and {unseen} of the week's 168 hours are not in it",
                text::seconds(*covered)
            ),
            Self::TooFewStarts(count) => write!(f, "it needs {FEWEST_STARTS} starts, and the history has {count}; try a longer --since"),
            Self::NoNodeCameAndWent => f.write_str("the history does not show how long a node takes to come, to pull and to go"),
            Self::SettingsUnknown => f.write_str("the pool's CPA or schedule could not be read; see `doctor`"),
            Self::ReplayIsFar => f.write_str(
                "the replay is too far from what happened. If the size or schedule is newer than the history, wait a week. Pauses, boosts or nodes of mixed sizes can also cause that",
            ),
            Self::OutOfReach => f.write_str("no size reaches that warm share, since some starts are slow even on a warm node; try a lower --target"),
        }
    }
}
