//! Writes a pool's ConfigMap, and moves there what earlier releases stored on its workload.

use anyhow::{Context, Result, ensure};
use serde_json::json;

use super::baseline::record_baseline;
use super::manifest::{self, Manifest};
use super::plan::{Action, Edit, Plan};
use super::warning::Concern;
use super::{containers, writers};
use crate::objects::{ConfigMap, Kind, ObjectRef, Workload};
use crate::pool::agent_access::{self, AgentTasks};
use crate::pool::config::file::ConfigFile;
use crate::pool::config::get_default_config_map;
use crate::pool::names::StartName;
use crate::pool::record::{Baseline, Pause, Record, Serves};
use crate::pool::schedule::ScheduleRecord;
use crate::pool::standing::{POOL_ANNOTATION, Standing};
use crate::pool::time::week::Week;
use crate::pool::{Pool, heartbeat, timing};
use crate::snapshot::{Access, Inquiry, Snapshot};

/// What a command changes in the configuration.
pub enum Update {
    Starts(Vec<StartName>),
    /// `None` removes the schedule.
    Schedule(Option<Week>),
    /// Only moves the records of earlier releases.
    Migration,
}

/// Builds a new ConfigMap that holds `file` for `workload`.
pub fn build_manifest(workload: &ObjectRef, file: &ConfigFile) -> Result<Manifest> {
    let fields = json!({
        "metadata": {"labels": {ConfigMap::POOL_LABEL: "true"}},
        "data": {ConfigMap::POOL_KEY: file.to_yaml(workload)?},
    });
    Ok(manifest::ours(get_default_config_map(workload), fields))
}

/// Inserts the steps of `update` before the plan's others. The ConfigMap is written before a record is removed.
pub fn prepend_update(plan: &mut Plan, snapshot: &Snapshot, pool: &Pool, update: Update) -> Result<()> {
    let (config, workload) = (&pool.config, &pool.workload);
    if let Some(error) = &config.read_error {
        return Err(snapshot.note(error.clone()).into());
    }
    let mut file = config.file.clone()?;
    let moves_starts = config.starts().is_ok() || matches!(update, Update::Starts(_));
    let moves_schedule = matches!(update, Update::Schedule(_))
        || (config.schedule().is_ok()
            && (!config.is_schedule_on_workload || can_agent_read_config_map(snapshot, pool)));
    let is_migration = !matches!(update, Update::Schedule(_)) && config.is_schedule_on_workload;
    file.starts.iter_mut().for_each(|start| qualify_start(snapshot, start));
    match update {
        Update::Starts(starts) => file.starts = starts,
        Update::Schedule(week) => file.schedule = week,
        Update::Migration => {}
    }
    file.schedule.take_if(|_| !moves_schedule);
    let baseline = file.schedule.as_ref().map(|_| timing::compute_baseline(snapshot, pool)).transpose()?;

    let mut own = Plan::default();
    write_config_map(&mut own, snapshot, pool, &file, baseline.map(|replicas| Baseline { replicas }))?;
    writers::name_all(&mut own, snapshot, &[]);
    // The record that is about to be removed holds the only baseline.
    if is_migration && file.schedule.is_some() && !writes_baseline(plan) {
        record_baseline(&mut own, snapshot, pool)?;
    }
    let mut edits = Vec::new();
    if moves_starts {
        edits.extend(Edit::clear::<Serves>(workload.metadata));
    }
    if moves_schedule {
        edits.extend(Edit::clear::<ScheduleRecord>(workload.metadata));
        edits.extend(
            keep_as_pool(snapshot, workload)
                .filter(|_| config.is_schedule_on_workload && file.schedule.is_some()),
        );
    }
    own.patch(workload.kind, workload.metadata, edits);
    plan.prepend(own.steps);
    plan.notes.extend(own.notes);
    plan.warnings.extend(own.warnings);
    Ok(())
}

/// Adds the namespace to a name that release 0.1.0 stored without one, and that is looked up in all namespaces.
fn qualify_start(snapshot: &Snapshot, start: &mut StartName) {
    if start.path.namespace.is_none()
        && let Ok(Some(object)) = start.find(snapshot)
    {
        start.path.namespace = Some(object.metadata().namespace.clone());
    }
}

fn writes_baseline(plan: &Plan) -> bool {
    let is_baseline = |edit: &Edit| edit.path.last().is_some_and(|key| key == Baseline::KEY);
    plan.actions()
        .any(|action| matches!(action, Action::Patch { edits, .. } if edits.iter().any(is_baseline)))
}

/// Moves the records of earlier releases, and removes the baseline of a removed schedule from the ConfigMap.
///
/// It does so only if the plan writes anyway and the server would accept the writes, so it never fails a command.
pub fn migrate_records(plan: &mut Plan, snapshot: &Snapshot, pools: &[&Pool]) {
    for pool in pools.iter().filter(|pool| pool.doubt.is_none()) {
        let has_record =
            [ScheduleRecord::KEY, Serves::KEY].iter().any(|key| pool.workload.metadata.label(key).is_some());
        let has_stale_baseline = !pool.config.may_have_schedule()
            && pool.config.config_map.is_some_and(|map| map.metadata.label(Baseline::KEY).is_some());
        let is_written =
            plan.actions().filter_map(Action::object).any(|object| pool.parts().any(|part| part == *object));
        snapshot.ahead(|| {
            if (has_record || has_stale_baseline) && is_written && can_write_config_map(snapshot, pool) {
                drop(prepend_update(plan, snapshot, pool, Update::Migration));
            }
        });
    }
}

/// Whether RBAC allows the writes, and neither a quota nor an admission policy rejects a new ConfigMap.
fn can_write_config_map(snapshot: &Snapshot, pool: &Pool) -> bool {
    let is_allowed = |verb| {
        let review = Inquiry::Access(Access::own(verb, &pool.config_map()));
        snapshot.inquire(review).is_ok_and(|is_allowed| is_allowed == true)
    };
    let is_admitted = |(_, manifest): Manifest| {
        snapshot.inquire(Inquiry::DryRun(manifest.to_string())).is_ok_and(|stored| !stored.is_string())
    };
    ["create", "patch", "get"].map(is_allowed) == [true; 3]
        && (pool.config.config_map.is_some()
            || build_manifest(&pool.workload.reference(), &ConfigFile::default()).is_ok_and(is_admitted))
}

/// A schedule that moved out of the agent's sight would no longer be followed.
fn can_agent_read_config_map(snapshot: &Snapshot, pool: &Pool) -> bool {
    let tasks = AgentTasks { reads_config_map: true, ..AgentTasks::default() };
    let (blocker, is_outdated) = snapshot.aside(|| {
        (agent_access::find_blocker(snapshot, pool, &tasks), heartbeat::has_outdated_agent(snapshot, pool))
    });
    blocker.is_ok_and(|blocker| blocker.is_none()) && is_outdated == Ok(false)
}

/// Returns the annotation that `workload` needs if only its schedule record makes it a pool.
fn keep_as_pool(snapshot: &Snapshot, workload: &Workload) -> Option<Edit> {
    let mut metadata = workload.metadata.clone();
    metadata
        .labels
        .retain(|key, _| ![ScheduleRecord::KEY, Baseline::KEY, Pause::KEY].contains(&key.as_str()));
    let mut without_record = *workload;
    without_record.metadata = &metadata;
    let is_pool = Standing::of(&without_record, || snapshot.all()) == Standing::Pool;
    (!is_pool && metadata.annotation(POOL_ANNOTATION).is_none())
        .then(|| Edit::new(&["metadata", "annotations", POOL_ANNOTATION], None::<&str>, "true"))
}

/// Creates or patches the ConfigMap. One that a command created is deleted once it holds nothing.
fn write_config_map(
    plan: &mut Plan,
    snapshot: &Snapshot,
    pool: &Pool,
    file: &ConfigFile,
    baseline: Option<Baseline>,
) -> Result<()> {
    let (workload, object, is_empty) =
        (pool.workload.reference(), pool.config_map(), *file == ConfigFile::default());
    let Some(ConfigMap { metadata, data }) = pool.config.config_map else {
        if !is_empty {
            ensure!(
                snapshot.get::<ConfigMap>(&object.namespace, &object.name)?.is_none(),
                "{object} exists and does not configure {workload}; create a ConfigMap with another name and the label {}=true",
                ConfigMap::POOL_LABEL
            );
            let (object, mut manifest) = build_manifest(&workload, file)?;
            baseline.iter().for_each(|baseline| manifest::add_record(&mut manifest, baseline));
            plan.add(Action::Create { object, manifest, replaces: false });
        }
        return Ok(());
    };
    if is_empty && data.len() == 1 && containers::is_ours(&metadata.labels) && metadata.manager().is_none() {
        let live = snapshot.inquire(Inquiry::Whole(object.clone()))?;
        let manifest = Some(manifest::unowned(live));
        plan.add(Action::Delete { object, uid: metadata.uid.clone(), manifest, orphans: false });
        return Ok(());
    }
    let old = data.get(ConfigMap::POOL_KEY).context("the ConfigMap has no configuration")?;
    let mut edits = Edit::record(metadata, baseline.as_ref());
    if ConfigFile::parse(old, &object.namespace)? != *file {
        edits.push(Edit::new(&["data", ConfigMap::POOL_KEY], old.as_str(), file.to_yaml(&workload)?));
        if old.contains('#') {
            plan.warn(
                Concern::CommentsLost,
                format!("The comments in {object} are not kept. To keep them, edit it instead."),
            );
        }
    }
    plan.patch(Kind::ConfigMap, metadata, edits);
    Ok(())
}
