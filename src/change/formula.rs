//! Edits CPA's parameters, so that an edit and its inverse leave the very same text.

use anyhow::{Context, Result, anyhow, bail};
use serde_json::{Map, Value};

use super::plan::{Edit, Plan};
use super::warning::Concern;
use crate::autoscalers::cpa::Cpa;
use crate::autoscalers::cpa_params::{Params, with_fields};
use crate::objects::{ConfigMap, Kind, ObjectRef};
use crate::pool::Pool;
use crate::pool::discovery::Pools;
use crate::pool::record::{MovedFloor, Record};
use crate::snapshot::Snapshot;

pub enum Wish {
    Floor(i64),
    /// Fields of a linear formula.
    Fields(Vec<(&'static str, Value)>),
}

/// Adds the patch, and returns the parameters as they will be.
pub fn edit(plan: &mut Plan, pools: &Pools, pool: &Pool, cpa: &Cpa, wishes: &[Wish]) -> Result<Params> {
    let name = cpa.config_map();
    let map = pools.snapshot.get::<ConfigMap>(&name.namespace, &name.name)?;
    let map = map.with_context(|| {
        format!("{name}, which holds the parameters of CPA {}, does not exist", cpa.path())
    })?;
    let params = Params::of_config_map(&map.data)
        .map_err(|error| anyhow!("CPA rejects {name} as it is, so fix that first: {error}"))?;
    if matches!(params, Params::Ladder(_)) && wishes.iter().any(|wish| matches!(wish, Wish::Fields(_))) {
        bail!("{name} holds a ladder, which has no maximum and no ratio");
    }

    let (mode, old) = (params.mode(), &map.data[params.mode()]);
    let (new, record) =
        wishes.iter().fold((old.clone(), MovedFloor::read(&map.metadata)?), |(text, record), wish| {
            apply(mode, &text, record.as_ref(), wish)
        });
    let changed =
        Params::parse(mode, &new).map_err(|error| anyhow!("CPA would reject these parameters: {error}"))?;
    let edits = Edit::record(&map.metadata, record.as_ref());
    plan.patch(
        Kind::ConfigMap,
        &map.metadata,
        edits.into_iter().chain([Edit::new(&["data", mode], old.as_str(), new)]),
    );
    if changed != params {
        check_other_readers(plan, pools, pool, &name)?;
    }
    Ok(changed)
}

/// Every target of every CPA that reads the ConfigMap gets the new size.
fn check_other_readers(plan: &mut Plan, pools: &Pools, pool: &Pool, map: &ObjectRef) -> Result<()> {
    for reader in pools.cpas.iter().filter(|cpa| cpa.config_map() == *map) {
        if let Some(target) = pools.foreign_targets(reader).first() {
            bail!(
                "{map} also sets the size of {target}, which is not a pool. Give the pool a CPA and a ConfigMap of its own first"
            );
        }
        let others = reader.targets().into_iter().filter(|it| *it != pool.workload.reference());
        for other in others.filter(|it| pools.get(it).is_some()) {
            plan.warn(
                Concern::OtherPoolAffected,
                format!("{map} also sets the size of {}, which changes too.", other.path()),
            );
        }
    }
    Ok(())
}

/// The new text, and the record that is needed if moving the floor back would not bring the old one back.
fn apply(mode: &str, text: &str, record: Option<&MovedFloor>, wish: &Wish) -> (String, Option<MovedFloor>) {
    let floor_of = |text: &str| Params::parse(mode, text).map_or(0, |params| params.floor());
    let with_floor = |text: &str, floor| {
        with_fields(
            text,
            Params::parse(mode, text).map(|it| it.fields_for_floor(floor)).ok().unwrap_or_default(),
        )
    };
    let original = record.map(|record| unmoved(text, record)).filter(|it| Params::parse(mode, it).is_ok());
    let original = original.unwrap_or(text.into());
    let (original, written) = match wish {
        Wish::Floor(floor) => (original.clone(), with_floor(&original, *floor)),
        Wish::Fields(fields) => (with_fields(&original, fields.clone()), with_fields(text, fields.clone())),
    };
    // `scale` to 0 is a pause, which moves the floor only if a record says that it was 0.
    let is_lossy = with_floor(&written, floor_of(&original)) != original
        || (floor_of(&original) == 0 && written != original);
    (written.clone(), is_lossy.then_some(MovedFloor { original, written }))
}

/// The parameters without our move of the floor, but with what others have edited since.
fn unmoved(text: &str, record: &MovedFloor) -> String {
    if text == record.written {
        return record.original.clone();
    }
    let [now, written, original] = [text, &record.written, &record.original].map(lower_case_fields);
    let still_ours = ["min", "max", "coresToReplicas", "nodesToReplicas"].into_iter().filter_map(|name| {
        let key = name.to_lowercase();
        let (now, written, original) = (now.get(&key)?, written.get(&key)?, original.get(&key)?);
        match now.as_array() {
            _ if now == written => Some((name, original.clone())),
            Some(rungs) => Some((name, rungs.iter().map(|it| unmoved_rung(it, written, original)).collect())),
            None => None,
        }
    });
    with_fields(text, still_ours)
}

fn unmoved_rung(rung: &Value, written: &Value, original: &Value) -> Value {
    let is_ours = written.as_array().is_some_and(|rungs| rungs.contains(rung));
    let before = original.as_array().into_iter().flatten().find(|it| is_ours && it[0] == rung[0]);
    before.unwrap_or(rung).clone()
}

/// Whether the formula let the pool reach 0 before `scale` raised its floor.
pub fn had_no_floor(snapshot: &Snapshot, cpa: &Cpa) -> Result<bool> {
    let name = cpa.config_map();
    let map = snapshot.get::<ConfigMap>(&name.namespace, &name.name)?;
    let record = map.map(|map| MovedFloor::read(&map.metadata)).transpose()?.flatten();
    let original = record.map(|record| Params::parse("ladder", &record.original));
    Ok(matches!(original, Some(Ok(params)) if params.floor() == 0 && params.ceiling() != Some(0)))
}

fn lower_case_fields(text: &str) -> Map<String, Value> {
    let fields: Map<String, Value> = serde_json::from_str(text).ok().unwrap_or_default();
    fields.into_iter().map(|(key, value)| (key.to_lowercase(), value)).collect()
}

/// A ratio as people write it: 4 rather than 4.0.
pub fn ratio(value: f64) -> Value {
    if value.fract() == 0.0 && value < 1e15 { (value as i64).into() } else { value.into() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_moves_of_the_floor_and_one_back_leave_the_same_text() {
        let mut random = fastrand::Rng::with_seed(11);
        for (mode, original) in [
            ("linear", "{\n  \"nodesPerReplica\": 4,\n  \"Min\": 2,\n  \"max\": 3\n}\n"),
            ("linear", r#"{"coresPerReplica":8}"#),
            ("ladder", r#"{"nodesToReplicas":[[0,1],[4,2],[8,3]]}"#),
            (
                "ladder",
                r#"{"nodesToReplicas": [[8, 2], [0, 4], [4, 5]], "coresToReplicas": [[0, 0], [64, 3]]}"#,
            ),
        ] {
            let own_floor = Params::parse(mode, original).unwrap().floor();
            for _ in 0..200 {
                let (mut text, mut record) = (original.to_owned(), None);
                for floor in [random.i64(1..8), random.i64(1..8), random.i64(1..8), own_floor] {
                    (text, record) = apply(mode, &text, record.as_ref(), &Wish::Floor(floor));
                    assert_eq!(Params::parse(mode, &text).unwrap().floor(), floor, "{text}");
                }
                assert_eq!((text.as_str(), record), (original, None));
            }
        }
    }

    #[test]
    fn edits_made_while_the_floor_is_up_are_kept() {
        let (raised, record) =
            apply("linear", r#"{"nodesPerReplica":4,"min":2,"max":3}"#, None, &Wish::Floor(6));
        let lowered =
            |text: &str, record: &Option<_>| apply("linear", text, record.as_ref(), &Wish::Floor(2)).0;
        assert_eq!(lowered(&raised.replace(":4", ":5"), &record), r#"{"nodesPerReplica":5,"min":2,"max":3}"#);
        assert_eq!(lowered(&raised.replace("6}", "9}"), &record), r#"{"nodesPerReplica":4,"min":2,"max":9}"#);
        let (pinned, record) =
            apply("linear", &raised, record.as_ref(), &Wish::Fields(vec![("max", 6.into())]));
        assert_eq!(lowered(&pinned, &record), r#"{"nodesPerReplica":4,"min":2,"max":6}"#);

        let (raised, record) = apply("ladder", r#"{"nodesToReplicas":[[0,1],[4,2]]}"#, None, &Wish::Floor(3));
        let (lowered, _) =
            apply("ladder", &raised.replace("]]", "],[16,5]]"), record.as_ref(), &Wish::Floor(1));
        assert_eq!(lowered, r#"{"nodesToReplicas":[[0,1],[4,2],[16,5]]}"#);
    }
}
