//! The format of saved snapshots, and what any file holds.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Result, bail};
use serde::{Deserialize, Serialize};

use super::answers::{Answer, Origin, Snapshot};
use super::gap::Cause;
use super::history::{HISTORY_KIND, History};
use super::query::{Query, Scope};
use crate::objects::{Kind, Object, ObjectRef};

pub const FORMAT_GROUP: &str = "kubectl-warmpool";
pub const FORMAT: &str = "kubectl-warmpool/v1";
pub const COVERAGE_KIND: &str = "Coverage";
/// The last item of a snapshot.
pub const END_KIND: &str = "End";

/// The first item of a snapshot, which says what it answers.
#[derive(Serialize, Deserialize)]
pub struct Coverage {
    /// How many objects come between this and the end. Snapshots of release 0.1.0 have neither.
    pub objects: Option<usize>,
    pub origin: Origin,
    pub queries: Vec<Covered>,
}

#[derive(Serialize, Deserialize)]
pub struct Covered {
    #[serde(flatten)]
    pub query: Query,
    pub outcome: Reading,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Reading {
    Read,
    NotInstalled,
    Unavailable(Cause),
}

/// What one file holds.
#[derive(Default)]
pub struct Contents {
    pub objects: Vec<Object>,
    /// Kinds named by a typed list such as `PodList`, which are present even if it is empty.
    pub listed_kinds: Vec<Kind>,
    /// Kinds whose list says that it is one page of several.
    pub paged_kinds: Vec<Kind>,
    pub coverage: Vec<Coverage>,
    pub ends: usize,
    /// Documents that are no Kubernetes objects, such as a kustomization.
    pub strangers: usize,
    pub history: Option<History>,
}

impl Contents {
    pub fn append(&mut self, other: Self) {
        self.objects.extend(other.objects);
        self.listed_kinds.extend(other.listed_kinds);
        self.paged_kinds.extend(other.paged_kinds);
        self.coverage.extend(other.coverage);
        self.ends += other.ends;
        self.strangers += other.strangers;
        self.history = other.history.or(self.history.take());
    }

    /// Refuses a snapshot that has lost objects, since their absence would read as free room.
    pub fn check_whole(&self) -> Result<()> {
        const ADVICE: &str = "save it again with `kubectl warmpool snapshot`";
        let counts: Vec<usize> = self.coverage.iter().filter_map(|coverage| coverage.objects).collect();
        let (stated, found) =
            (counts.iter().fold(0, |sum: usize, it| sum.saturating_add(*it)), self.objects.len());
        if self.ends > counts.len() {
            bail!("the snapshot has lost its beginning; {ADVICE}");
        } else if self.ends < counts.len() || found < stated {
            bail!("the snapshot is cut short, or some of its {stated} objects have been taken out; {ADVICE}");
        }
        // Classes are written after the pods, and every cluster has some.
        let classes = Query { kind: Kind::PriorityClass, scope: Scope::all() };
        let mut uncounted = self.coverage.iter().filter(|it| it.objects.is_none()).flat_map(|it| &it.queries);
        if uncounted.any(|it| it.query == classes && it.outcome == Reading::Read)
            && self.objects.iter().all(|object| object.kind() != Kind::PriorityClass)
        {
            bail!("the snapshot is cut short: it lacks the PriorityClasses that it says it has; {ADVICE}");
        }
        Ok(())
    }
}

/// Everything that a snapshot has read, as a Kubernetes list.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Saved {
    api_version: &'static str,
    kind: &'static str,
    items: Vec<Item>,
}

#[derive(Serialize)]
#[serde(untagged, rename_all_fields = "camelCase")]
enum Item {
    Own {
        api_version: &'static str,
        kind: &'static str,
        #[serde(flatten)]
        coverage: Option<Coverage>,
    },
    History {
        api_version: &'static str,
        kind: &'static str,
        #[serde(flatten)]
        history: History,
    },
    Object {
        api_version: String,
        #[serde(flatten)]
        object: Arc<Object>,
    },
}

impl Saved {
    pub fn new(snapshot: &Snapshot, history: Option<History>) -> Self {
        let (mut objects, mut queries) = (BTreeMap::new(), Vec::new());
        for (query, answer) in snapshot.answers().collect::<BTreeMap<_, _>>() {
            let outcome = match answer {
                Answer::Read(read) => {
                    objects
                        .extend(read.iter().map(|it| (ObjectRef::of(it.kind(), it.metadata()), it.clone())));
                    Reading::Read
                }
                Answer::NotInstalled => Reading::NotInstalled,
                Answer::Partial(_, cause) | Answer::Unavailable(cause) => Reading::Unavailable(cause.clone()),
            };
            queries.push(Covered { query: query.clone(), outcome });
        }
        let coverage = Coverage { objects: Some(objects.len()), origin: snapshot.origin.clone(), queries };
        let own = |kind, coverage| Item::Own { api_version: FORMAT, kind, coverage };
        let objects = objects
            .into_values()
            .map(|object| Item::Object { api_version: object.kind().api_version(), object });
        let history =
            history.map(|history| Item::History { api_version: FORMAT, kind: HISTORY_KIND, history });
        let items = [own(COVERAGE_KIND, Some(coverage))]
            .into_iter()
            .chain(objects)
            .chain(history)
            .chain([own(END_KIND, None)]);
        Self { api_version: "v1", kind: "List", items: items.collect() }
    }
}
