//! A pool's configuration: its ConfigMap, and what earlier releases stored on its workload.

pub mod file;

use std::collections::BTreeMap;

use self::file::{ConfigFile, Header};
use super::names::StartName;
use super::problem::{Problem, ProblemCode, UPGRADE_COMMAND, format_command};
use super::record::{Install, InstallFlag, Record, Serves};
use super::schedule::ScheduleRecord;
use super::time::week::Week;
use crate::objects::{ConfigMap, Kind, ObjectRef, Selector, Workload};
use crate::snapshot::{Gap, Known, Scope, Snapshot};

/// What follows the pool's name in the name of a ConfigMap that a command creates.
const NAME_SUFFIX: &str = "-warmpool";

/// Returns the ConfigMap that a command creates for `workload`. One with another name is found by its label.
pub fn get_default_config_map(workload: &ObjectRef) -> ObjectRef {
    ObjectRef::new(Kind::ConfigMap, &workload.namespace, &format!("{}{NAME_SUFFIX}", workload.name))
}

/// Lists the ConfigMaps of pools in `namespace`, or in all namespaces if it is empty. No read error is noted.
pub fn list_config_maps<'a>(snapshot: &'a Snapshot, namespace: &str) -> Known<Vec<&'a ConfigMap>> {
    snapshot.ahead(|| {
        snapshot.list(Scope::within(namespace).labelled(Selector::equals(ConfigMap::POOL_LABEL, "true")))
    })
}

/// One labelled ConfigMap, parsed.
#[derive(Clone, Debug)]
pub struct ConfigSource<'a> {
    pub config_map: &'a ConfigMap,
    /// The workload that it names, if that can be read.
    pub workload: Option<ObjectRef>,
    pub file: Result<ConfigFile, Problem>,
}

impl<'a> ConfigSource<'a> {
    fn parse(snapshot: &Snapshot, config_map: &'a ConfigMap) -> Self {
        let (object, key) = (ObjectRef::of(Kind::ConfigMap, &config_map.metadata), ConfigMap::POOL_KEY);
        let text = config_map.data.get(key);
        let header = text.map_or_default(|text| Header::parse(text));
        let file = text.ok_or(anyhow::anyhow!("the key does not exist"));
        let file =
            file.and_then(|text| ConfigFile::parse(text, &object.namespace)).map_err(|error| Problem {
                code: ProblemCode::InvalidConfig,
                reason: format!("cannot use {key} of {object}: {:.300}", format!("{error:#}")),
                fix: if header.is_newer() {
                    UPGRADE_COMMAND.into()
                } else {
                    format_command(snapshot, "edit", &object, &[])
                },
                object: object.clone(),
            });
        Self { config_map, workload: header.find_workload(&object.namespace), file }
    }

    /// Whether it configures `workload`. If its content does not say, its name does.
    pub fn is_for(&self, workload: &ObjectRef) -> bool {
        let metadata = &self.config_map.metadata;
        match &self.workload {
            Some(named) => named == workload,
            None => {
                metadata.namespace == workload.namespace
                    && metadata.name.strip_suffix(NAME_SUFFIX) == Some(&workload.name)
            }
        }
    }
}

/// The labelled ConfigMaps by namespace, each parsed once.
pub struct ConfigIndex<'a> {
    snapshot: &'a Snapshot,
    /// Whether each namespace must be listed separately, since the cluster-wide list is forbidden.
    is_per_namespace: bool,
    read_error: Option<Gap>,
    sources: BTreeMap<&'a str, Vec<ConfigSource<'a>>>,
}

impl<'a> ConfigIndex<'a> {
    pub fn read(snapshot: &'a Snapshot) -> Self {
        let (config_maps, read_error) = match list_config_maps(snapshot, "") {
            Ok(config_maps) => (config_maps, None),
            Err(error) => (Vec::new(), Some(error)),
        };
        let is_per_namespace =
            read_error.as_ref().is_some_and(|error| error.is_forbidden() || error.is_left_out());
        let mut index = Self { snapshot, is_per_namespace, read_error, sources: BTreeMap::new() };
        index.insert(config_maps);
        index
    }

    fn insert(&mut self, config_maps: Vec<&'a ConfigMap>) {
        for config_map in config_maps {
            let sources = self.sources.entry(&config_map.metadata.namespace).or_default();
            if sources.iter().all(|source| source.config_map.metadata.name != config_map.metadata.name) {
                sources.push(ConfigSource::parse(self.snapshot, config_map));
            }
        }
    }

    /// Reads what the cluster-wide list could not. Returns why a ConfigMap of `workload` may be missing from the index.
    fn complete(&mut self, workload: &ObjectRef) -> Option<Gap> {
        let snapshot = self.snapshot;
        if !self.is_per_namespace {
            return self.read_error.clone();
        }
        let error = list_config_maps(snapshot, &workload.namespace)
            .map(|config_maps| self.insert(config_maps))
            .err()?;
        if !error.is_forbidden() {
            return Some(error);
        }
        // A role that may only get ConfigMaps still reads the one with the default name.
        let name = get_default_config_map(workload).name;
        match snapshot.ahead(|| snapshot.get::<ConfigMap>(&workload.namespace, &name)) {
            Ok(Some(config_map)) if config_map.metadata.label(ConfigMap::POOL_LABEL) == Some("true") => {
                self.insert(vec![config_map]);
                None
            }
            Err(other) if !other.is_forbidden() => Some(other),
            _ => Some(error),
        }
    }

    /// Returns the configuration of `workload`, and notes a failed read.
    pub fn find_config(&mut self, workload: &Workload) -> PoolConfig<'a> {
        let reference = workload.reference();
        let read_error = self.complete(&reference);
        // Input files that have no ConfigMap are usual, and earlier snapshots have none of these.
        read_error
            .iter()
            .filter(|error| !error.is_left_out())
            .for_each(|error| drop(self.snapshot.note(error.clone())));
        let nearby = self.sources.get(reference.namespace.as_str()).into_iter().flatten();
        let sources = Vec::from_iter(nearby.clone().filter(|source| source.is_for(&reference)));
        let mut anonymous = nearby.filter(|source| sources.is_empty() && source.workload.is_none());
        let file = match sources[..] {
            [] => Ok(ConfigFile::default()),
            [source] => source.file.clone(),
            [first, second, ..] => {
                let [first, object] =
                    [first, second].map(|source| ObjectRef::of(Kind::ConfigMap, &source.config_map.metadata));
                Err(Problem {
                    code: ProblemCode::InvalidConfig,
                    reason: format!("both {first} and {object} configure {reference}; keep one of them"),
                    fix: format_command(self.snapshot, "edit", &object, &[]),
                    object,
                })
            }
        };
        let mut config = PoolConfig {
            config_map: sources.first().map(|source| source.config_map),
            read_error,
            anonymous_error: anonymous.find_map(|source| source.file.clone().err()),
            file,
            is_schedule_on_workload: false,
            schedule_error: None,
            starts_error: None,
        };
        config.merge_records(self.snapshot, workload);
        config
    }

    pub fn into_sources(self) -> impl Iterator<Item = ConfigSource<'a>> {
        self.sources.into_values().flatten()
    }
}

#[derive(Clone, Debug)]
pub struct PoolConfig<'a> {
    pub config_map: Option<&'a ConfigMap>,
    /// Why the pool may have a ConfigMap that was not found.
    pub read_error: Option<Gap>,
    /// If it has no ConfigMap: the error of one in its namespace that does not say whose it is.
    anonymous_error: Option<Problem>,
    /// The ConfigMap's content, with the valid records of earlier releases for the keys that it lacks.
    pub file: Result<ConfigFile, Problem>,
    /// Whether the schedule comes from a [`ScheduleRecord`].
    pub is_schedule_on_workload: bool,
    schedule_error: Option<Problem>,
    starts_error: Option<Problem>,
}

impl PoolConfig<'_> {
    /// Fills in what the ConfigMap lacks from the records that earlier releases put on `workload`.
    fn merge_records(&mut self, snapshot: &Snapshot, workload: &Workload) {
        let (Ok(file), metadata) = (&mut self.file, workload.metadata) else { return };
        let describe = |error| Problem::from_record_error(snapshot, workload.kind, metadata, &error);
        if file.schedule.is_none() && metadata.label(ScheduleRecord::KEY).is_some() {
            self.is_schedule_on_workload = true;
            match ScheduleRecord::read(metadata) {
                Ok(record) => file.schedule = record.map(|record| record.week),
                Err(error) if error.is_newer => self.schedule_error = Some(describe(error)),
                Err(error) => {
                    let fix = snapshot.warmpool(["schedule", &metadata.path(), "--clear"]);
                    self.schedule_error = Some(Problem { fix, ..describe(error) });
                }
            }
        }
        if !file.starts.is_empty() {
            return;
        }
        let names =
            Serves::read(metadata).and_then(|record| match record {
                Some(record) => Ok(record.starts),
                // Release 0.1.0 kept the starts only among the flags of `install`.
                None if self.config_map.is_none() => Ok(Install::read(metadata)?
                    .map_or_default(|record| record.values_of(InstallFlag::For).to_vec())),
                None => Ok(Vec::new()),
            });
        match names {
            // Both records validate their names.
            Ok(names) => file.starts = StartName::parse_all(&names).ok().unwrap_or_default(),
            Err(error) => self.starts_error = Some(describe(error)),
        }
    }

    pub fn schedule(&self) -> Result<Option<&Week>, Problem> {
        let file = self.file.as_ref().map_err(Clone::clone)?;
        self.schedule_error.clone().map_or(Ok(file.schedule.as_ref()), Err)
    }

    pub fn starts(&self) -> Result<&[StartName], Problem> {
        let file = self.file.as_ref().map_err(Clone::clone)?;
        self.starts_error.clone().map_or(Ok(&file.starts), Err)
    }

    /// Fails if the pool may have a ConfigMap that was not found. A missing schedule is then not a removed one.
    pub fn ensure_complete(&self) -> Known<()> {
        self.read_error.clone().map_or(Ok(()), Err)
    }

    /// Whether its schedule could be in an invalid ConfigMap that names no pool.
    pub fn has_anonymous_error(&self) -> bool {
        self.anonymous_error.is_some() && !self.is_schedule_on_workload
    }

    /// Makes that ConfigMap's error the pool's own, so that a schedule which it had does not count as removed.
    pub fn adopt_anonymous_error(&mut self) {
        if let Some(error) = self.anonymous_error.take() {
            self.file = Err(error);
        }
    }

    /// Replaces invalid starts with none, so that they are inferred.
    pub fn discard_invalid_starts(&mut self) {
        self.file = Ok(self.file.clone().ok().unwrap_or_default());
        self.starts_error = None;
    }

    /// Whether the pool has a schedule, or an invalid configuration that may hold one.
    pub fn may_have_schedule(&self) -> bool {
        !matches!(self.schedule(), Ok(None))
    }
}
