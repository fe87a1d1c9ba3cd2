//! What a plan warns of.

use serde::Serialize;

#[derive(Clone, Debug, PartialEq)]
pub struct Warning {
    pub concern: Concern,
    pub text: String,
}

/// Each is a stable code in JSON.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Concern {
    Forced,
    FromServer,
    Preflight,
    /// Something else writes what the plan changes.
    OtherWriter,
    PlaceholdersRefused,
    RolloutsPaused,
    FewerReady,
    StrategyLost,
    PoolDiffers,
    NoLongerAPool,
    NoImage,
    ImageNotPrepulled,
    ImageStillUsed,
    InitContainerKept,
    SmallerThanStart,
    BeyondLimits,
    ZoneUncovered,
    CpaSetsAnotherCount,
    CpaNeverShrinks,
    CpaCountsOtherNodes,
    CpaStaysStopped,
    OtherPoolAffected,
    ProtectionLost,
    PodsMayMove,
    BelowAssumedCutoff,
    BoostStays,
    NoAgent,
    AgentPlacement,
    /// A pool has an error of its own. The others are changed, and the command then fails.
    PoolFailed,
    CpaIgnored,
    CommentsLost,
    KueueAdmits,
}
