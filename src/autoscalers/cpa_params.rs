//! CPA's two formulas, and the JSON that sets them.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};

use crate::objects::Node;
use crate::objects::quantity::{Nanos, UNIT};

#[derive(Clone, Debug, PartialEq)]
pub enum Params {
    Linear(Linear),
    Ladder(Ladder),
}

// Go matches JSON keys in any case, so keys are lower-cased before they are read.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Linear {
    #[serde(rename = "coresperreplica")]
    pub cores_per_replica: f64,
    #[serde(rename = "nodesperreplica")]
    pub nodes_per_replica: f64,
    pub min: Option<i64>,
    pub max: Option<i64>,
    #[serde(rename = "preventsinglepointfailure")]
    pub prevent_single_point_failure: bool,
    #[serde(rename = "includeunschedulablenodes")]
    pub include_unschedulable_nodes: bool,
}

/// Rungs of `[threshold, replicas]`.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Ladder {
    #[serde(rename = "corestoreplicas")]
    pub cores_to_replicas: Vec<[i64; 2]>,
    #[serde(rename = "nodestoreplicas")]
    pub nodes_to_replicas: Vec<[i64; 2]>,
    #[serde(rename = "includeunschedulablenodes")]
    pub include_unschedulable_nodes: bool,
}

/// The cluster as CPA counts it.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Size {
    pub nodes: i64,
    pub cores: i64,
}

impl Size {
    /// Cores are rounded up once, after the sum.
    pub fn new(nodes: i64, cpu: Nanos) -> Self {
        Self { nodes, cores: i64::try_from((cpu + UNIT - 1) / UNIT).unwrap_or(i64::MAX) }
    }
}

impl Params {
    /// Stands for "without end" where there is no ceiling.
    pub const UNCAPPED: i64 = 10_000;

    pub fn of_config_map(data: &BTreeMap<String, String>) -> Result<Self, String> {
        match Vec::from_iter(data)[..] {
            [(mode, json)] => Self::parse(mode, json),
            _ => Err(format!(
                "the ConfigMap has {} keys, and CPA needs exactly one: linear or ladder",
                data.len()
            )),
        }
    }

    /// Reads `--default-params`, from which CPA creates a missing ConfigMap.
    pub fn of_defaults(json: &str) -> Result<Self, String> {
        let modes: BTreeMap<String, Value> = serde_json::from_str(json)
            .map_err(|error| format!("--default-params is not valid JSON: {error}"))?;
        Self::of_config_map(&modes.into_iter().map(|(mode, params)| (mode, params.to_string())).collect())
    }

    pub fn parse(mode: &str, json: &str) -> Result<Self, String> {
        let invalid = |error: serde_json::Error| format!("the {mode} parameters are not valid: {error}");
        let fields = || {
            let fields: Option<Map<String, Value>> = serde_json::from_str(json)?;
            let set = fields.into_iter().flatten().filter(|(_, value)| !value.is_null());
            Ok(Value::Object(set.map(|(key, value)| (key.to_lowercase(), value)).collect()))
        };
        match mode {
            "linear" => fields().and_then(Linear::deserialize).map_err(invalid)?.checked().map(Self::Linear),
            "ladder" => fields().and_then(Ladder::deserialize).map_err(invalid)?.checked().map(Self::Ladder),
            _ => Err(format!("the ConfigMap's key is {mode:?}, and CPA needs linear or ladder")),
        }
    }

    pub fn mode(&self) -> &'static str {
        match self {
            Self::Linear(_) => "linear",
            Self::Ladder(_) => "ladder",
        }
    }

    /// The replicas that CPA sets with these nodes selected.
    pub fn target(&self, selected: &[&Node]) -> i64 {
        let (Self::Linear(Linear { include_unschedulable_nodes, .. })
        | Self::Ladder(Ladder { include_unschedulable_nodes, .. })) = self;
        let counts =
            |node: &&&Node| *include_unschedulable_nodes || (node.is_ready() && !node.spec.unschedulable);
        let cpu = selected.iter().filter(counts).map(|node| node.allocatable().get("cpu")).sum();
        self.replicas(Size::new(selected.iter().filter(counts).count() as i64, cpu))
    }

    pub fn replicas(&self, size: Size) -> i64 {
        match self {
            Self::Linear(linear) => {
                let for_nodes = linear.replicas(size.nodes, linear.nodes_per_replica);
                let redundant = if linear.prevent_single_point_failure && size.nodes > 1 { 2 } else { 0 };
                linear.replicas(size.cores, linear.cores_per_replica).max(for_nodes).max(redundant)
            }
            Self::Ladder(ladder) => {
                rung(&ladder.cores_to_replicas, size.cores).max(rung(&ladder.nodes_to_replicas, size.nodes))
            }
        }
    }

    /// Where the replicas come to rest on the way down from the ceiling, when they decide the cluster's size.
    pub fn settles_at(&self, size_with: impl Fn(i64) -> Size) -> i64 {
        let mut replicas = self.ceiling().unwrap_or(Self::UNCAPPED).min(Self::UNCAPPED);
        while self.replicas(size_with(replicas)) < replicas {
            replicas = self.replicas(size_with(replicas));
        }
        replicas
    }

    /// The fewest replicas at any size of the cluster. A ladder need not rise, so its first rung does not tell.
    pub fn floor(&self) -> i64 {
        let lowest = |rungs: &[[i64; 2]]| rungs.iter().map(|[at, _]| rung(rungs, *at)).min().unwrap_or(0);
        match self {
            Self::Linear(_) => self.replicas(Size::default()),
            Self::Ladder(ladder) => lowest(&ladder.cores_to_replicas).max(lowest(&ladder.nodes_to_replicas)),
        }
    }

    /// The fields to set so that the floor becomes `floor`.
    pub fn fields_for_floor(&self, floor: i64) -> Vec<(&'static str, Value)> {
        let old_floor = self.floor();
        match self {
            _ if floor == old_floor => Vec::new(),
            Self::Linear(linear) => {
                let ceiling = linear.most().is_some_and(|most| most < floor).then(|| ("max", floor.into()));
                [("min", floor.into())].into_iter().chain(ceiling).collect()
            }
            Self::Ladder(ladder) if ladder.rungs().next().is_none() => {
                vec![("nodesToReplicas", json!([[0, floor]]))]
            }
            Self::Ladder(ladder) => {
                // Only the rungs that make the floor come down with it.
                let moved = |[at, replicas]: &[i64; 2]| match floor < old_floor {
                    true if *replicas <= old_floor => [*at, floor.min(*replicas)],
                    true => [*at, *replicas],
                    false => [*at, floor.max(*replicas)],
                };
                let lists = [
                    ("coresToReplicas", &ladder.cores_to_replicas),
                    ("nodesToReplicas", &ladder.nodes_to_replicas),
                ];
                let changed = lists.into_iter().filter(|(_, rungs)| rungs.iter().any(|it| moved(it) != *it));
                changed
                    .map(|(name, rungs)| (name, json!(rungs.iter().map(moved).collect::<Vec<_>>())))
                    .collect()
            }
        }
    }

    /// What those fields make of it.
    pub fn with_floor(&self, floor: i64) -> Self {
        let mut moved = self.clone();
        for (name, value) in self.fields_for_floor(floor) {
            let rungs = || Vec::deserialize(&value).ok().unwrap_or_default();
            match (&mut moved, name) {
                (Self::Linear(it), "min") => it.min = value.as_i64(),
                (Self::Linear(it), _) => it.max = value.as_i64(),
                (Self::Ladder(it), "coresToReplicas") => it.cores_to_replicas = rungs(),
                (Self::Ladder(it), _) => it.nodes_to_replicas = rungs(),
            }
        }
        moved
    }

    /// The most replicas, if there is a limit.
    pub fn ceiling(&self) -> Option<i64> {
        match self {
            Self::Linear(linear) => {
                Some(linear.most()?.max(if linear.prevent_single_point_failure { 2 } else { 0 }))
            }
            Self::Ladder(ladder) => Some(ladder.rungs().map(|[_, replicas]| *replicas).max().unwrap_or(0)),
        }
    }
}

/// Sets fields in a ConfigMap's JSON, and leaves every other byte as it is. An absent field is 0 already.
pub fn with_fields(json: &str, changes: impl IntoIterator<Item = (&'static str, Value)>) -> String {
    changes.into_iter().fold(json.to_owned(), |text, (name, value)| {
        let fields: BTreeMap<String, &RawValue> = serde_json::from_str(&text).ok().unwrap_or_default();
        let spellings = fields.iter().filter(|(key, _)| key.eq_ignore_ascii_case(name));
        let mut olds: Vec<&str> = spellings.map(|(_, old)| old.get()).collect();
        if olds.is_empty() && value != 0 {
            let body = text.trim_end().strip_suffix('}').filter(|_| !fields.is_empty());
            return format!(
                "{}\"{name}\":{value}}}",
                body.map_or("{".into(), |body| format!("{},", body.trim_end()))
            );
        }
        olds.retain(|old| {
            !old.parse()
                .is_ok_and(|old: Value| old == value || (old.is_number() && old.as_f64() == value.as_f64()))
        });
        olds.sort_by_key(|old| std::cmp::Reverse(old.as_ptr()));
        let mut changed = text.clone();
        for old in olds {
            let start = old.as_ptr().addr() - text.as_ptr().addr();
            changed.replace_range(start..start + old.len(), &value.to_string());
        }
        changed
    })
}

impl Linear {
    /// A minimum of 0 means 1.
    pub fn least(&self) -> i64 {
        self.min.unwrap_or(0).max(1)
    }

    /// A maximum of 0 means none.
    fn most(&self) -> Option<i64> {
        self.max.filter(|max| *max != 0)
    }

    fn checked(self) -> Result<Self, String> {
        if self.min.is_some_and(|min| min < 0) || self.cores_per_replica < 0.0 || self.nodes_per_replica < 0.0
        {
            Err("min, coresPerReplica and nodesPerReplica cannot be negative".into())
        } else if let Some(most) = self.most().filter(|most| *most < self.least()) {
            Err(format!("max {most} is below min {}", self.least()))
        } else if self.cores_per_replica == 0.0 && self.nodes_per_replica == 0.0 {
            Err("neither coresPerReplica nor nodesPerReplica is set".into())
        } else {
            Ok(self)
        }
    }

    fn replicas(&self, amount: i64, per_replica: f64) -> i64 {
        if per_replica == 0.0 {
            return 1;
        }
        let wanted = (amount as f64 / per_replica).ceil() as i64;
        wanted.min(self.most().unwrap_or(wanted)).max(self.least())
    }
}

impl Ladder {
    fn rungs(&self) -> impl Iterator<Item = &[i64; 2]> {
        self.cores_to_replicas.iter().chain(&self.nodes_to_replicas)
    }

    fn checked(mut self) -> Result<Self, String> {
        if self.rungs().flatten().any(|number| *number < 0) {
            return Err("a ladder cannot hold negative numbers".into());
        }
        self.cores_to_replicas.sort_by_key(|[threshold, _]| *threshold);
        self.nodes_to_replicas.sort_by_key(|[threshold, _]| *threshold);
        Ok(self)
    }
}

fn rung(rungs: &[[i64; 2]], amount: i64) -> i64 {
    rungs
        .iter()
        .rfind(|[threshold, _]| *threshold <= amount)
        .or(rungs.first())
        .map_or(0, |[_, replicas]| *replicas)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn gives_the_replicas_that_cpa_sets() {
        for (mode, json, nodes, cores, replicas) in [
            ("linear", r#"{"coresPerReplica":48,"min":2,"max":5}"#, 0, 0, 2),
            ("linear", r#"{"coresPerReplica":48,"min":2,"max":5}"#, 5, 240, 5),
            ("linear", r#"{"NodesPerReplica":2.5,"min":0,"max":0,"other":[]}"#, 0, 0, 1),
            ("linear", r#"{"nodesPerReplica":2.5,"min":null}"#, 26, 0, 11),
            ("linear", r#"{"nodesPerReplica":9,"max":1,"preventSinglePointFailure":true}"#, 2, 4, 2),
            ("ladder", r#"{"nodesToReplicas":[[10,4],[2,3]]}"#, 1, 0, 3),
            ("ladder", r#"{"nodesToReplicas":[[0,0],[2,1]],"coresToReplicas":[[0,0],[64,6]]}"#, 2, 64, 6),
            ("ladder", "{}", 9, 9, 0),
        ] {
            assert_eq!(
                Params::parse(mode, json).unwrap().replicas(Size { nodes, cores }),
                replicas,
                "{json}"
            );
        }
        assert_eq!(Size::new(3, 3 * 1930 * UNIT / 1000).cores, 6);
    }

    #[test]
    fn moving_the_floor_keeps_the_rest() {
        for (mode, json, floor, expected) in [
            (
                "linear",
                r#"{"Min":1,"max":2,"nodesPerReplica":2.5,"x":1}"#,
                3,
                r#"{"Min":3,"max":3,"nodesPerReplica":2.5,"x":1}"#,
            ),
            ("linear", r#"{"nodesPerReplica":4}"#, 3, r#"{"nodesPerReplica":4,"min":3}"#),
            ("linear", r#"{ "nodesPerReplica": 4, "min": 3 }"#, 3, r#"{ "nodesPerReplica": 4, "min": 3 }"#),
            (
                "ladder",
                r#"{"nodesToReplicas":[[9,5],[0,1],[4,2]]}"#,
                3,
                r#"{"nodesToReplicas":[[0,3],[4,3],[9,5]]}"#,
            ),
            (
                "ladder",
                r#"{"nodesToReplicas":[[0,3],[4,3],[9,5]]}"#,
                1,
                r#"{"nodesToReplicas":[[0,1],[4,1],[9,5]]}"#,
            ),
            (
                "ladder",
                r#"{"nodesToReplicas":[[0,1],[5,2],[10,0]]}"#,
                1,
                r#"{"nodesToReplicas":[[0,1],[5,2],[10,1]]}"#,
            ),
            (
                "ladder",
                r#"{"nodesToReplicas":[[0,4],[5,2],[9,3]]}"#,
                1,
                r#"{"nodesToReplicas":[[0,4],[5,1],[9,3]]}"#,
            ),
            ("ladder", "{}", 2, r#"{"nodesToReplicas":[[0,2]]}"#),
        ] {
            let moved = with_fields(json, Params::parse(mode, json).unwrap().fields_for_floor(floor));
            assert_eq!((moved.as_str(), Params::parse(mode, &moved).unwrap().floor()), (expected, floor));
        }
    }

    #[test]
    fn a_new_floor_holds_for_any_parameters() {
        let mut rng = fastrand::Rng::with_seed(7);
        let keys = [
            "min",
            "MAX",
            "nodesPerReplica",
            "coresPerReplica",
            "preventSinglePointFailure",
            "nodesToReplicas",
            "coresToReplicas",
        ];
        let values = [
            "0",
            "1",
            "3",
            "8",
            "-1",
            "0.5",
            "1e-300",
            "9223372036854775807",
            "null",
            "true",
            "[]",
            "[[0,2],[9,1]]",
            "[[1]]",
            "\"2\"",
        ];
        let mut valid = 0;
        for _ in 0..20_000 {
            let fields: Vec<String> = (0..rng.usize(1..4))
                .map(|_| format!("\"{}\":{}", rng.choice(keys).unwrap(), rng.choice(values).unwrap()))
                .collect();
            let (mode, text) =
                (rng.choice(["linear", "ladder"]).unwrap(), format!("{{{}}}", fields.join(",")));
            let Ok(params) = Params::parse(mode, &text) else { continue };
            let settled = params.settles_at(|replicas| Size { nodes: replicas, cores: replicas * 8 });
            assert!(params.ceiling().is_none_or(|ceiling| settled <= ceiling), "{text}");
            let floor = rng.i64(1..6);
            let moved = with_fields(&text, params.fields_for_floor(floor));
            assert_eq!(
                Params::parse(mode, &moved).map(|it| it.floor()),
                Ok(floor),
                "{mode} {text} became {moved}"
            );
            assert_eq!(
                params.with_floor(floor).replicas(Size { nodes: 9, cores: 72 }),
                Params::parse(mode, &moved).unwrap().replicas(Size { nodes: 9, cores: 72 })
            );
            valid += 1;
        }
        assert!((1000..19_000).contains(&valid), "{valid} were valid");
    }

    #[test]
    fn rejects_what_cpa_rejects() {
        for (mode, json) in [
            ("linear", r#"{"nodesPerReplica":1,"min":2.0}"#),
            ("linear", r#"{"nodesPerReplica":1,"min":3,"max":2}"#),
            ("linear", r#"{"nodesPerReplica":1,}"#),
            ("linear", r#"{"min":1}"#),
            ("ladder", r#"{"nodesToReplicas":[[1,-1]]}"#),
            ("Linear", r#"{"nodesPerReplica":1}"#),
        ] {
            assert!(Params::parse(mode, json).is_err(), "{json}");
        }
    }
}
