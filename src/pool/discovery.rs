//! Finds the pools, with no configuration.

use std::collections::HashMap;

use anyhow::{Context, Result, bail};

use super::candidate::Candidate;
use super::config::{ConfigIndex, ConfigSource};
use super::cpa_trust::CpaIndex;
use super::names::{Ambiguous, NamePath, Noun};
use super::record::{Intent, Pause, Record};
use super::standing::{Lack, POOL_ANNOTATION, Standing};
use super::timing;
use super::{Pool, is_stopped_for};
use crate::autoscalers::cpa::Cpa;
use crate::objects::{Image, Kind, ObjectRef, Pod, Workload};
use crate::scheduling::owner;
use crate::snapshot::{Gap, Known, Scope, Snapshot};
use crate::text::Lines;

pub const CANNOT_LOOK: &str = "cannot look for pools";

/// Every pool that could be found, and the workloads among which they were found.
pub struct Pools<'a> {
    pub snapshot: &'a Snapshot,
    pub all: Vec<Pool<'a>>,
    pub workloads: Vec<Workload<'a>>,
    /// Those of the chosen namespace.
    pub candidates: Vec<Candidate>,
    /// The trusted CPAs, whatever their targets.
    pub cpas: Vec<Cpa<'a>>,
    /// The ConfigMaps of the chosen namespace that name no pool that was found.
    pub orphaned_configs: Vec<ConfigSource<'a>>,
    /// The only namespace that could be searched, when the others are forbidden.
    pub confined_to: Option<String>,
    /// Why Deployments, where nearly all pools are, could not be searched at all.
    unsearched: Option<Gap>,
    /// Why there may be more pools than were found: where they were looked for, and anywhere.
    unread_nearby: Option<Gap>,
    unread_anywhere: Option<Gap>,
    namespace: Option<String>,
    by_namespace: HashMap<&'a str, Vec<usize>>,
}

impl<'a> Pools<'a> {
    /// Searches everywhere even if `namespace` narrows the selection, because a pool's CPA
    /// and the other placeholders on its nodes may live anywhere.
    ///
    /// What is forbidden does not stand in the way of a pool that is named. Whatever needs all the
    /// pools says so, with [`Self::all_nearby`] or its wider kin.
    pub fn find(snapshot: &'a Snapshot, namespace: Option<&str>) -> Self {
        snapshot.aside_if(Gap::is_forbidden, || Self::search(snapshot, namespace))
    }

    fn search(snapshot: &'a Snapshot, namespace: Option<&str>) -> Self {
        snapshot.prefetch(&[Kind::PriorityClass]);
        let mut configs = ConfigIndex::read(snapshot);
        let (mut workloads, mut confined_to, mut unsearched) = (Vec::new(), None, None);
        let (mut unread_nearby, mut unread_anywhere) = (None, None);
        let fallback = namespace.unwrap_or(&snapshot.origin.namespace);
        for kind in [Kind::Deployment, Kind::StatefulSet] {
            let found = snapshot.workloads(kind, Scope::all()).or_else(|gap| {
                if gap.is_left_out() {
                    return Ok(Vec::new());
                }
                unread_anywhere.get_or_insert(gap.clone());
                if gap.is_forbidden() && kind == Kind::Deployment {
                    confined_to = Some(fallback.to_owned());
                }
                match gap.is_forbidden() && (namespace.is_some() || confined_to.is_some()) {
                    true => snapshot.workloads(kind, Scope::within(fallback)),
                    false => Err(gap),
                }
            });
            match found {
                Ok(found) => workloads.extend(found),
                Err(gap) => {
                    unsearched = unsearched.or((kind == Kind::Deployment).then(|| gap.clone()));
                    unread_nearby.get_or_insert(gap);
                }
            }
        }
        workloads.sort_by_key(|workload| (&workload.metadata.namespace, &workload.metadata.name));

        let mut cpas = CpaIndex::build(snapshot, &workloads);
        let (mut all, mut candidates) = (Vec::new(), Vec::new());
        for workload in &workloads {
            let (reference, standing) = (workload.reference(), Standing::of(workload, || snapshot.all()));
            let own_cpas = cpas.by_target.remove(&reference).unwrap_or_default();
            let is_nearby = namespace.is_none_or(|it| it == reference.namespace);
            if let Standing::Candidate(Lack::PriorityUnknown(gap)) = &standing {
                unread_anywhere.get_or_insert(gap.clone());
                unread_nearby = unread_nearby.or(is_nearby.then(|| gap.clone()));
            }
            let has_label = |key| workload.metadata.label(key).is_some();
            // A stopped CPA has a pause record too.
            let is_paused = (has_label(Pause::KEY) && Cpa::all_in(*workload).next().is_none())
                || has_label(Intent::KEY)
                || own_cpas.iter().any(|cpa| is_stopped_for(cpa, workload));
            match standing {
                Standing::Candidate(lack) if !is_paused => {
                    candidates.extend(is_nearby.then(|| Candidate::new(snapshot, workload, lack)))
                }
                Standing::Ordinary(_) if !is_paused => {}
                _ => all.push(Pool {
                    workload: *workload,
                    cpas: own_cpas,
                    ignored_cpas: cpas.ignored_by_target.remove(&reference).unwrap_or_default(),
                    doubt: standing.lack(),
                    config: configs.find_config(workload),
                }),
            }
        }
        for pool in all.iter_mut().filter(|pool| pool.config.has_anonymous_error()) {
            let baseline = snapshot.aside(|| timing::find_unrestored_baseline(snapshot, pool));
            if !matches!(baseline, Ok(None)) {
                pool.config.adopt_anonymous_error();
            }
        }
        let is_selected =
            |source: &ConfigSource| namespace.is_none_or(|name| name == source.config_map.metadata.namespace);
        let has_pool = |source: &ConfigSource| {
            all.iter().any(|pool| {
                source.is_for(&pool.workload.reference()) && (pool.doubt.is_none() || source.file.is_err())
            })
        };
        let orphaned_configs =
            configs.into_sources().filter(|source| is_selected(source) && !has_pool(source)).collect();
        let mut by_namespace = HashMap::<_, Vec<_>>::new();
        for (index, pool) in all.iter().enumerate() {
            by_namespace.entry(pool.workload.metadata.namespace.as_str()).or_default().push(index);
        }
        Self {
            snapshot,
            all,
            workloads,
            candidates,
            cpas: cpas.trusted,
            orphaned_configs,
            confined_to,
            unsearched,
            unread_nearby,
            unread_anywhere,
            namespace: namespace.map(Into::into),
            by_namespace,
        }
    }

    /// The pools of the chosen namespace, or those with this name. An unknown name is an error.
    pub fn select(&self, name: Option<&NamePath>) -> Result<Vec<&Pool<'a>>> {
        let is_in_named = |it: &Workload| {
            name.is_some_and(|name| {
                name.namespace.as_ref() == Some(&it.metadata.namespace) && name.name == it.metadata.name
            })
        };
        // A namespace that is named like a kind comes first.
        let is_namespace = self.workloads.iter().any(is_in_named);
        let fits = |workload: &Workload| {
            name.and_then(NamePath::kind)
                .is_none_or(|kind| if is_namespace { is_in_named(workload) } else { kind == workload.kind })
                && self.namespace.as_ref().is_none_or(|namespace| *namespace == workload.metadata.namespace)
                && name.is_none_or(|name| name.name == workload.metadata.name)
        };
        let selected: Vec<&Pool> = self.all.iter().filter(|pool| fits(&pool.workload)).collect();
        let Some(name) = name.filter(|_| selected.is_empty()) else { return Ok(selected) };
        if let Some(workload) = self.workloads.iter().find(|workload| fits(workload)) {
            bail!(self.why_not_a_pool(workload));
        }
        self.all_selected().with_context(|| format!("cannot look for pool {name}"))?;
        let known: Vec<String> = self.all.iter().map(Pool::path).collect();
        let known = if known.is_empty() {
            "there are no pools".into()
        } else {
            format!("the pools are {}", known.join(", "))
        };
        bail!("no pool named {name} in {}; {known}", self.searched())
    }

    pub fn why_not_a_pool(&self, workload: &Workload) -> Lines {
        self.as_candidate(workload).lines()
    }

    pub fn as_candidate(&self, workload: &Workload) -> Candidate {
        let lack = Standing::of(workload, || self.snapshot.all()).lack().unwrap_or(Lack::Sign);
        Candidate::new(self.snapshot, workload, lack)
    }

    fn require(&self, unread: Option<&Gap>) -> Known<()> {
        unread.map_or(Ok(()), |gap| Err(self.snapshot.note(gap.clone())))
    }

    /// That Deployments could be searched, which finds nearly every pool.
    pub fn searched_at_all(&self) -> Known<()> {
        self.require(self.unsearched.as_ref())
    }

    /// That all were found where they could be looked for, which for some users is one namespace.
    pub fn all_nearby(&self) -> Known<()> {
        self.require(self.unread_nearby.as_ref())
    }

    /// That all were found in the chosen namespace, or in the cluster if there is none.
    pub fn all_selected(&self) -> Known<()> {
        if self.namespace.is_some() { self.all_nearby() } else { self.all_anywhere() }
    }

    pub fn all_anywhere(&self) -> Known<()> {
        self.require(self.unread_anywhere.as_ref())
    }

    /// The pool that a change is for. It takes a name to choose among several.
    pub fn one<'p>(&'p self, fitting: Vec<&'p Pool<'a>>) -> Result<&'p Pool<'a>> {
        self.searched_at_all().context(CANNOT_LOOK)?;
        match Ambiguous::single(Noun::Pool, fitting, |pool| pool.path())? {
            Some(pool) => Ok(pool),
            None => self.all_selected().context(CANNOT_LOOK).and(Err(self.none_to_change().into())),
        }
    }

    /// The same as [`Self::none_found`], with the workloads that came close.
    pub fn none_to_change(&self) -> Lines {
        let doubted = self.select(None).into_iter().flatten().filter(|pool| pool.doubt.is_some());
        let close = doubted.map(|pool| self.why_not_a_pool(&pool.workload));
        let close = close.chain(self.candidates.iter().map(Candidate::lines));
        close.fold(Lines::new(self.none_found()), Lines::then)
    }

    /// The only namespace whose pools are selected, or the empty string for all namespaces.
    pub fn selected_namespace(&self) -> &str {
        self.namespace.as_deref().or(self.confined_to.as_deref()).unwrap_or_default()
    }

    /// Where pools were looked for, in words.
    pub fn searched(&self) -> String {
        match self.selected_namespace() {
            "" => "any namespace".into(),
            namespace => format!("namespace {namespace}"),
        }
    }

    /// What to tell someone who expected a pool.
    pub fn none_found(&self) -> String {
        format!(
            "No pool found in {}. Looked for Deployments and StatefulSets that run a pause image or have a known \
             placeholder label, hold nothing but room and give way to other pods, or that are annotated \
             {POOL_ANNOTATION}=true.",
            self.searched()
        )
    }

    /// The pool of which this pod is a placeholder.
    pub fn owner_of(&self, pod: &Pod) -> Option<&Pool<'a>> {
        let nearby = self.by_namespace.get(pod.metadata.namespace.as_str())?;
        nearby
            .iter()
            .map(|index| &self.all[*index])
            .find(|pool| pool.doubt.is_none() && owner::owns(self.snapshot, &pool.workload, pod))
    }

    /// The CPA's targets that exist, or may, and are not pools.
    pub fn foreign_targets(&self, cpa: &Cpa) -> Vec<String> {
        let is_foreign = |target: &String| {
            let Some(reference) = cpa.reference_to(target) else { return true };
            let is_searched =
                self.unread_anywhere.is_none() || self.confined_to.as_deref() == Some(cpa.namespace());
            self.get(&reference).is_none_or(|pool| pool.doubt.is_some())
                && (!is_searched || self.workloads.iter().any(|it| it.reference() == reference))
        };
        cpa.target_names().into_iter().filter(is_foreign).collect()
    }

    /// A pod that only pauses, and whose workload is unread, may be the placeholder of a pool that was not found.
    pub fn check_role(&self, pod: &Pod) -> Known<()> {
        let Some(gap) = &self.unread_anywhere else { return Ok(()) };
        let is_ordinary = |workload: &Workload| {
            owner::owns(self.snapshot, workload, pod)
                && !matches!(
                    Standing::of(workload, || self.snapshot.all()),
                    Standing::Candidate(Lack::PriorityUnknown(_))
                )
        };
        let may_be = pod
            .metadata
            .controller()
            .is_some_and(|it| matches!(it.kind.as_str(), "ReplicaSet" | "StatefulSet"))
            && pod.spec.containers.iter().all(|container| Image::new(&container.image).is_pause())
            && !self.workloads.iter().any(is_ordinary);
        if may_be { Err(self.snapshot.note(gap.clone())) } else { Ok(()) }
    }

    pub fn get(&self, workload: &ObjectRef) -> Option<&Pool<'a>> {
        self.all.iter().find(|pool| pool.workload.reference() == *workload)
    }
}
