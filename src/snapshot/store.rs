//! Saved objects that answer queries in place of a cluster.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use super::answers::{Answer, Origin, Snapshot};
use super::gap::{Cause, Decided, Gap, Subject};
use super::history::History;
use super::query::{Filter, Query, Scope};
use super::saved::{Contents, Reading};
use crate::objects::{Kind, Object, Timestamp};

type Key = (String, String);

#[derive(Default)]
pub struct Store {
    objects: BTreeMap<Kind, BTreeMap<Key, Arc<Object>>>,
    covered: BTreeMap<Query, Reading>,
    saved_origin: Option<Origin>,
    assumed_complete: bool,
    is_uncounted: bool,
    pub history: Option<History>,
    /// Kinds of which the files seem to hold only some, and why.
    partial: BTreeMap<Kind, Cause>,
}

impl Store {
    /// Adds a file. An object that is already there is replaced.
    pub fn add(&mut self, contents: Contents) {
        if contents.coverage.is_empty() {
            for kind in contents.objects.iter().map(Object::kind).chain(contents.listed_kinds) {
                self.covered.insert(Query { kind, scope: Scope::all() }, Reading::Read);
                self.assumed_complete = true;
            }
        }
        self.history = contents.history.or(self.history.take());
        for kind in contents.paged_kinds {
            self.doubt(kind, "its list is one page of several".into());
        }
        for coverage in contents.coverage {
            self.is_uncounted |= coverage.objects.is_none();
            self.covered.extend(coverage.queries.into_iter().map(|covered| (covered.query, covered.outcome)));
            self.saved_origin = Some(coverage.origin);
        }
        for mut object in contents.objects {
            if object.kind().api().namespaced && object.metadata().namespace.is_empty() {
                object.metadata_mut().namespace = "default".into();
            }
            self.insert(Arc::new(object));
        }
        // With the pods of every node, and those of none, any question about pods has an answer.
        let is_read = |kind, scope| self.covered.get(&Query { kind, scope }) == Some(&Reading::Read);
        let places: Vec<&str> =
            self.of_kind(Kind::Node).map(|node| node.metadata().name.as_str()).chain([""]).collect();
        if is_read(Kind::Node, Scope::all())
            && places.into_iter().all(|node| is_read(Kind::Pod, Scope::on_node(node)))
        {
            self.covered.insert(Query { kind: Kind::Pod, scope: Scope::all() }, Reading::Read);
        }
    }

    fn insert(&mut self, object: Arc<Object>) {
        let key = (object.metadata().namespace.clone(), object.metadata().name.clone());
        self.objects.entry(object.kind()).or_default().insert(key, object);
    }

    /// Makes whatever needs all objects of the kind unknown.
    pub fn doubt(&mut self, kind: Kind, sign: String) {
        self.partial.entry(kind).or_insert(Cause::Partial(sign));
    }

    pub fn is_empty(&self) -> bool {
        self.covered.is_empty()
    }

    /// Whether some of it comes from a snapshot of release 0.1.0, which has no count and no end.
    pub fn has_uncounted_snapshot(&self) -> bool {
        self.is_uncounted
    }

    /// When and where `snapshot` saved these objects, if it did.
    pub fn saved_origin(&self) -> Option<&Origin> {
        self.saved_origin.as_ref()
    }

    /// Runs a decision on the saved objects. `now` serves when they do not say when they were read.
    pub fn decide<T>(&self, now: Timestamp, decide: impl Fn(&Snapshot) -> T) -> Decided<T> {
        let unsaved = Origin {
            taken_at: now,
            context: None,
            namespace: "default".into(),
            assumed_complete: true,
            target_flags: Vec::new(),
        };
        let mut origin = self.saved_origin.clone().unwrap_or(unsaved);
        origin.assumed_complete |= self.assumed_complete || self.is_uncounted;

        let mut pods_by_node = HashMap::<&str, Vec<&Arc<Object>>>::new();
        for object in self.of_kind(Kind::Pod) {
            if let Object::Pod(pod) = object.as_ref() {
                pods_by_node.entry(&pod.spec.node_name).or_default().push(object);
            }
        }
        // An input that lacks some pods can also lack whole pools, so no check of it passes.
        let decide = |snapshot: &Snapshot| {
            for (kind, cause) in &self.partial {
                snapshot.note(Gap::new(
                    Subject::Query(Query { kind: *kind, scope: Scope::all() }),
                    cause.clone(),
                ));
            }
            decide(snapshot)
        };
        let Ok(decision) = Snapshot::new(origin).settle(decide, |snapshot, wanted| {
            for query in wanted.queries {
                let candidates = match (&query.scope.filter, &query.scope.namespace) {
                    (Some(Filter::Node(node)), _) => {
                        pods_by_node.get(node.as_str()).cloned().unwrap_or_default()
                    }
                    (_, Some(namespace)) => self.in_namespace(query.kind, namespace).collect(),
                    _ => self.of_kind(query.kind).collect(),
                };
                let answer = self.answer(&query, candidates);
                snapshot.answer(query, answer);
            }
            wanted
                .inquiries
                .into_iter()
                .for_each(|inquiry| snapshot.answer_inquiry(inquiry, Err(Cause::NotInInput)));
            Ok::<(), !>(())
        });
        decision
    }

    fn of_kind(&self, kind: Kind) -> impl Iterator<Item = &Arc<Object>> {
        self.objects.get(&kind).into_iter().flat_map(BTreeMap::values)
    }

    fn in_namespace(&self, kind: Kind, namespace: &str) -> impl Iterator<Item = &Arc<Object>> {
        let first = (namespace.to_owned(), String::new());
        let objects =
            self.objects.get(&kind).into_iter().flat_map(move |objects| objects.range(first.clone()..));
        objects.take_while(move |((other, _), _)| other == namespace).map(|(_, object)| object)
    }

    fn answer(&self, query: &Query, candidates: Vec<&Arc<Object>>) -> Answer {
        let found: Vec<_> =
            candidates.into_iter().filter(|object| query.scope.contains(object)).cloned().collect();
        let outcomes: Vec<&Reading> =
            query.and_wider().filter_map(|wider| self.covered.get(&wider)).collect();
        let found_by_name = matches!(query.scope.filter, Some(Filter::Name(_))) && !found.is_empty();
        let is_one_namespace = query.scope.namespace.is_some() && !found.is_empty();
        if let Some(cause) = self.partial.get(&query.kind).filter(|_| !found_by_name && !is_one_namespace) {
            return Answer::Partial(found, cause.clone());
        }
        if found_by_name || outcomes.iter().any(|outcome| matches!(outcome, Reading::Read)) {
            return Answer::Read(found);
        }
        match outcomes.first() {
            Some(Reading::NotInstalled) => Answer::NotInstalled,
            Some(Reading::Unavailable(cause)) => Answer::Unavailable(cause.clone()),
            _ => Answer::Unavailable(Cause::NotInInput),
        }
    }
}
