//! A boost: a Job of further placeholders, each of which is used once.

use anyhow::{Result, bail, ensure};
use serde::{Deserialize, Serialize};

use super::Pool;
use super::record::Record;
use super::time::moment::Zone;
use super::time::week::MAX_LEAD_SECONDS;
use crate::objects::slim::is_empty;
use crate::objects::{
    Image, Kind, ObjectRef, Pod, Requirement, Selector, SignedDuration, Timestamp, Workload, labels,
};
use crate::scheduling::affinity;
use crate::snapshot::{Known, Scope, Snapshot};

/// How many boosts a pool can have at one time. Their names are fixed, so that a Role can list them.
const SLOTS: usize = 8;
pub const MAX_STARTS: u32 = 1000;
/// The longest boost, without its lead. Anything longer is the work of a schedule.
pub const MAX_DURATION: SignedDuration = SignedDuration::from_hours(14 * 24);

/// On the Job. Its pods have the same label, with the Job's name.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Terms {
    /// The pool's name, in the Job's namespace.
    pub pool: String,
    pub starts: u32,
    /// The start that it is sized for, as `--for` was given it.
    #[serde(default, rename = "for", skip_serializing_if = "Option::is_none")]
    pub start: Option<String>,
    pub requests: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub zone: Option<String>,
    /// When the agent is to start it, if not at once.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub from: Option<Timestamp>,
    /// When its command asked it to begin, which identifies a repeat. Release 0.2.0 did not record it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub begin: Option<Timestamp>,
    pub until: Timestamp,
    pub time_zone: Zone,
    #[serde(default, skip_serializing_if = "is_empty")]
    pub force: bool,
}

impl Record for Terms {
    const KEY: &str = "kubectl-warmpool/boost";

    fn label(&self) -> String {
        "true".into()
    }

    fn from_labels(_: &str, _: Option<&str>) -> Result<Option<Self>> {
        bail!("its annotation is missing, or its label is not \"true\"")
    }

    fn validate(&self) -> Result<()> {
        ensure!(labels::is_dns_subdomain(&self.pool), "pool is not the name of a workload");
        ensure!((1..=MAX_STARTS).contains(&self.starts), "starts is outside 1 to {MAX_STARTS}");
        ensure!(self.from.is_none_or(|from| from < self.until), "from is not before until");
        Ok(())
    }
}

impl Terms {
    /// Checks that the boost ends within the limit of `--until`, counted from its start or else from `now`.
    pub fn validate_end(&self, now: Timestamp) -> Result<()> {
        let limit = MAX_DURATION + SignedDuration::from_secs(MAX_LEAD_SECONDS.into());
        let duration = self.until.duration_since(self.from.or(self.begin).unwrap_or(now));
        ensure!(
            duration <= limit,
            "the boost lasts until {}, which is past the limit of {}",
            self.until,
            crate::text::span(MAX_DURATION)
        );
        Ok(())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Phase {
    Planned,
    /// Its time has come, and no agent has started it.
    Due,
    Running,
    /// Someone else has suspended its Job.
    Suspended,
    /// Its time has passed, and no agent started it.
    Missed,
    /// Its time has passed, and its Job still runs. A Job's deadline starts again each time that it is resumed.
    Expired,
}

#[derive(Clone, Debug)]
pub struct Boost<'a> {
    pub job: Workload<'a>,
    pub terms: Terms,
}

impl<'a> Boost<'a> {
    /// Those that have not ended.
    pub fn all_of(snapshot: &'a Snapshot, pool: &Pool) -> Known<Vec<Self>> {
        let boosts = list_jobs(snapshot, pool.namespace())?.into_iter().filter_map(Self::of);
        Ok(boosts.filter(|boost| boost.terms.pool == pool.workload.metadata.name).collect())
    }

    /// `None` also if it has ended.
    pub fn of(job: Workload<'a>) -> Option<Self> {
        let terms = Terms::read(job.metadata).ok()??;
        (!job.is_finished() && !job.metadata.is_deleting()).then_some(Self { job, terms })
    }

    pub fn phase(&self, now: Timestamp) -> Phase {
        let is_running = self.job.as_job().is_none_or(|job| !job.spec.suspend);
        match () {
            () if is_running && self.terms.until <= now => Phase::Expired,
            () if is_running => Phase::Running,
            () if self.terms.until <= now => Phase::Missed,
            () if self.terms.from.is_none() => Phase::Suspended,
            () if self.terms.from.is_some_and(|from| from > now) => Phase::Planned,
            () => Phase::Due,
        }
    }

    /// An earlier Job of the same name may have left some.
    pub fn pods(&self, snapshot: &'a Snapshot) -> Known<Vec<&'a Pod>> {
        let is_own = |pod: &&Pod| pod.metadata.controller().is_some_and(|it| it.uid == self.job.metadata.uid);
        Ok(pods_of(snapshot, &self.job.reference())?.into_iter().filter(is_own).collect())
    }

    /// How many of its placeholders have ended.
    pub fn used(&self) -> i32 {
        self.job.as_job().map_or(0, |job| job.status.failed + job.status.succeeded)
    }

    pub fn pool_path(&self) -> String {
        format!("{}/{}", self.job.metadata.namespace, self.terms.pool)
    }

    pub fn cancel_command(&self, snapshot: &Snapshot) -> String {
        snapshot.warmpool(["boost", &self.pool_path(), "--cancel"])
    }

    /// Its placeholders that no user has taken.
    pub fn left(&self, snapshot: &'a Snapshot) -> Known<Vec<&'a Pod>> {
        Ok(self.pods(snapshot)?.into_iter().filter(|pod| pod.is_active()).collect())
    }

    /// Whether the pool has got other images or nodes since.
    pub fn is_behind(&self, pool: &Pool) -> bool {
        let (own, model) = (self.job.spec(), pool.spec());
        let pulled = Vec::from_iter(own.init_containers.iter().map(|it| Image::new(&it.image)));
        let is_new_tag = |image: Image| {
            !pulled.contains(&image) && pulled.iter().any(|it| it.base_name() == image.base_name())
        };
        let keeps_to = |rules: &Selector, wanted: &Selector| {
            wanted.requirements().iter().all(|it| rules.requirements().contains(it))
        };
        let wanted = affinity::label_selectors(model);
        model.init_containers.iter().any(|it| is_new_tag(Image::new(&it.image)))
            || !affinity::label_selectors(own).iter().all(|rules| wanted.iter().any(|it| keeps_to(rules, it)))
    }

    pub fn end(&self) -> String {
        self.terms.time_zone.show(self.terms.until)
    }
}

/// Lists the unfinished Jobs with the boost label in `namespace`, or in all namespaces if it is empty.
pub fn list_jobs<'a>(snapshot: &'a Snapshot, namespace: &str) -> Known<Vec<Workload<'a>>> {
    let selector = Selector::from_iter([Requirement::new(Terms::KEY, "Exists", &[])]);
    let mut jobs = snapshot.workloads(Kind::Job, Scope::within(namespace).labelled(selector))?;
    jobs.retain(|job| !job.is_finished() && !job.metadata.is_deleting());
    Ok(jobs)
}

/// Whether `job` is a boost of the pool named `pool` in its namespace. If its record is invalid, its name decides.
pub fn is_job_of(job: &Workload, pool: &str) -> bool {
    match Terms::read(job.metadata) {
        Ok(Some(terms)) => terms.pool == pool,
        _ => job.metadata.name.rsplit_once('-').is_some_and(|(prefix, _)| prefix == stem(pool)),
    }
}

pub fn pods_of<'a>(snapshot: &'a Snapshot, job: &ObjectRef) -> Known<Vec<&'a Pod>> {
    snapshot.list(Scope::within(&job.namespace).labelled(Selector::equals(Terms::KEY, &job.name)))
}

pub fn owns(pod: &Pod) -> bool {
    let job = pod.metadata.controller().filter(|owner| owner.kind == "Job");
    job.is_some_and(|job| pod.metadata.label(Terms::KEY) == Some(&job.name))
}

/// How a placeholder failed by itself, and not by giving way.
pub fn failure_of(pod: &Pod) -> Option<String> {
    let mut statuses = pod.status.init_container_statuses.iter().chain(&pod.status.container_statuses);
    let failure = statuses.find_map(|it| Some(format!("container {} ended with {}", it.name, it.failure()?)));
    failure.filter(|_| pod.status.phase == "Failed" && !pod.metadata.is_deleting())
}

/// What the names of a pool's boosts begin with. With a pod's index, each must still be a host name.
pub fn stem(pool: &str) -> String {
    format!("{:.50}-boost", pool.replace('.', "-"))
}

/// The names that the pool's boosts can have.
pub fn slots(pool: &Pool) -> impl Iterator<Item = ObjectRef> {
    let stem = stem(&pool.workload.metadata.name);
    (1..=SLOTS).map(move |slot| ObjectRef::new(Kind::Job, pool.namespace(), &format!("{stem}-{slot}")))
}
