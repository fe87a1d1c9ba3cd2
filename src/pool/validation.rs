//! Lists what is invalid in a pool's stored data, and the stored objects that have lost their pool.

use super::boost::{self, Terms};
use super::discovery::Pools;
use super::problem::{Problem, ProblemCode, UPGRADE_COMMAND, format_command};
use super::record::{
    Baseline, Install, Intent, MovedFloor, Pause, PriorityChange, Record, RecordError, Removal, Rollout,
};
use super::{Pool, baseline};
use crate::objects::{Kind, Metadata, ObjectRef, SignedDuration, Workload};
use crate::snapshot::{PastGap, Snapshot};

/// The furthest that `--until` can be ahead, in a leap year.
const MAX_DEADLINE: SignedDuration = SignedDuration::from_hours(367 * 24);

fn find_record_error<R: Record>(metadata: &Metadata) -> Option<RecordError> {
    R::read(metadata).err()
}

/// The records that a pool's workloads and ConfigMaps can carry, apart from its configuration.
const RECORD_CHECKS: [fn(&Metadata) -> Option<RecordError>; 8] = [
    find_record_error::<Pause>,
    find_record_error::<Intent>,
    find_record_error::<Rollout>,
    find_record_error::<PriorityChange>,
    find_record_error::<Removal>,
    find_record_error::<Install>,
    find_record_error::<Baseline>,
    find_record_error::<MovedFloor>,
];

/// Lists the pool's invalid records and configuration. Objects that cannot be read are listed as not checked.
pub fn list_errors(snapshot: &Snapshot, pool: &Pool) -> Vec<Problem> {
    let config = &pool.config;
    let (jobs, config_maps) = snapshot.aside(|| {
        (
            boost::list_jobs(snapshot, pool.namespace()).known_part(),
            baseline::list_carriers(snapshot, pool).known_part(),
        )
    });
    let carriers = (pool.workloads().map(|workload| (workload.kind, workload.metadata)))
        .chain(config_maps)
        .chain(config.config_map.map(|config_map| (Kind::ConfigMap, &config_map.metadata)));
    let of_records = carriers.flat_map(|(kind, metadata)| {
        let errors = RECORD_CHECKS.iter().filter_map(move |check| check(metadata));
        errors.map(move |error| Problem::from_record_error(snapshot, kind, metadata, &error))
    });
    let of_boosts = jobs
        .iter()
        .filter(|job| boost::is_job_of(job, &pool.workload.metadata.name))
        .filter_map(|job| find_boost_error(snapshot, job));
    let all = (config.schedule().err().into_iter().chain(config.starts().err()))
        .chain(of_records)
        .chain(of_boosts)
        .chain(find_deadline_error(snapshot, pool));
    let mut errors = Vec::new();
    for error in all {
        if !errors.contains(&error) {
            errors.push(error);
        }
    }
    errors
}

fn find_deadline_error(snapshot: &Snapshot, pool: &Pool) -> Option<Problem> {
    let until = pool.pause().ok()??.until?;
    (until.duration_since(snapshot.now()) > MAX_DEADLINE).then(|| Problem {
        object: pool.workload.reference(),
        code: ProblemCode::InvalidRecord,
        reason: format!("the pause of {} ends at {until}, which is more than a year ahead", pool.path()),
        fix: snapshot.warmpool(["resume", &pool.path()]),
    })
}

fn find_boost_error(snapshot: &Snapshot, job: &Workload) -> Option<Problem> {
    let (reason, is_newer) = match Terms::read(job.metadata) {
        Err(error) => (error.to_string(), error.is_newer),
        Ok(terms) => (
            terms?.validate_end(snapshot.now()).err().map(|error| format!("{}: {error}", job.reference()))?,
            false,
        ),
    };
    let fix = match is_newer {
        true => UPGRADE_COMMAND.into(),
        false => format_command(snapshot, "delete", &job.reference(), &[]),
    };
    Some(Problem { object: job.reference(), code: ProblemCode::InvalidRecord, reason, fix })
}

/// Lists the ConfigMaps and boosts of the selected namespaces that belong to no pool.
///
/// The list is empty if there may be pools that were not found.
pub fn list_orphans(pools: &Pools) -> Vec<Problem> {
    let snapshot = pools.snapshot;
    let jobs = boost::list_jobs(snapshot, pools.selected_namespace());
    if snapshot.ahead(|| pools.all_nearby()).is_err() {
        return Vec::new();
    }
    let has_pool = |job: &Workload| {
        let mut nearby = pools
            .all
            .iter()
            .filter(|pool| pool.doubt.is_none() && pool.namespace() == job.metadata.namespace);
        nearby.any(|pool| boost::is_job_of(job, &pool.workload.metadata.name))
    };
    let describe_job = |job: &Workload| {
        find_boost_error(snapshot, job).or_else(|| {
            let boost = boost::Boost::of(*job)?;
            Some(Problem {
                object: job.reference(),
                code: ProblemCode::OrphanedBoost,
                reason: format!(
                    "{} is a boost of {}, which is no longer a pool, and lasts until {}",
                    job.reference(),
                    boost.pool_path(),
                    boost.end()
                ),
                fix: boost.cancel_command(snapshot),
            })
        })
    };
    let of_configs = pools.orphaned_configs.iter().filter_map(|source| {
        source.file.clone().err().or_else(|| {
            let object = ObjectRef::of(Kind::ConfigMap, &source.config_map.metadata);
            let workload = source.workload.as_ref()?;
            let reason = match pools.workloads.iter().find(|other| other.reference() == *workload) {
                Some(other) => pools.as_candidate(other).to_string(),
                None => format!("{workload} does not exist"),
            };
            Some(Problem {
                code: ProblemCode::OrphanedConfig,
                reason: format!("{object} has no effect, because {reason}; correct its pool, or delete it"),
                fix: format_command(snapshot, "edit", &object, &[]),
                object,
            })
        })
    });
    let of_jobs =
        jobs.known_part().into_iter().filter(|job| !has_pool(job)).filter_map(|job| describe_job(&job));
    of_configs.chain(of_jobs).collect()
}
