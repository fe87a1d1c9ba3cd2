//! The answers read so far, and the questions still open.
//!
//! Decisions just ask the snapshot. A question that has no answer yet is noted, and whoever
//! reads answers all noted questions side by side and runs the decision again, until it asks
//! nothing new. So what is read cannot drift from what is used.
//!
//! A question that stays without an answer is noted too, as a gap. The decision cannot forget it:
//! it can only say, by name, that the gap weighs less.

use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::gap::{Cause, Decided, Gap, Gaps, Known, Subject, Weight};
use super::inquiry::Inquiry;
use super::query::{Filter, Query, Scope};
use crate::objects::{Event, Kind, Object, ObjectRef, Resource, SignedDuration, Time, Timestamp, Workload};
use crate::text;

#[derive(Clone, Debug)]
pub enum Answer {
    Read(Vec<Arc<Object>>),
    /// These, and perhaps more.
    Partial(Vec<Arc<Object>>, Cause),
    NotInstalled,
    Unavailable(Cause),
}

/// Where and when the objects were read.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Origin {
    pub taken_at: Timestamp,
    pub context: Option<String>,
    /// The context's namespace.
    pub namespace: String,
    /// Whether some kinds come from files that do not say what they cover.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub assumed_complete: bool,
    /// The flags with which the user chose the cluster, so that suggested commands reach the same one.
    #[serde(skip)]
    pub target_flags: Vec<String>,
}

impl Origin {
    fn kubectl<'a>(&'a self, words: impl IntoIterator<Item = &'a str>) -> String {
        text::command(
            ["kubectl"].into_iter().chain(words).chain(self.target_flags.iter().map(String::as_str)),
        )
    }

    pub fn warmpool<'a>(&'a self, words: impl IntoIterator<Item = &'a str>) -> String {
        self.kubectl(["warmpool"].into_iter().chain(words))
    }
}

/// The questions that one run of a decision left open.
#[derive(Default)]
pub struct Wanted {
    pub queries: BTreeSet<Query>,
    pub inquiries: BTreeSet<Inquiry>,
}

pub struct Snapshot {
    pub origin: Origin,
    lists: HashMap<Query, Answer>,
    inquiries: HashMap<Inquiry, Result<Value, Cause>>,
    wanted: RefCell<Wanted>,
    gaps: RefCell<Vec<(Gap, Weight)>>,
}

impl Snapshot {
    pub fn new(origin: Origin) -> Self {
        let (lists, inquiries, wanted, gaps) = Default::default();
        Self { origin, lists, inquiries, wanted, gaps }
    }

    /// Runs `decide` until it asks nothing new. `read` must answer all that it is given.
    pub fn settle<T, E>(
        &mut self,
        decide: impl Fn(&Self) -> T,
        mut read: impl FnMut(&mut Self, Wanted) -> Result<(), E>,
    ) -> Result<Decided<T>, E> {
        loop {
            let decided = Decided { value: decide(self), gaps: Gaps(self.gaps.take()) };
            let wanted = self.wanted.take();
            if wanted.queries.is_empty() && wanted.inquiries.is_empty() {
                return Ok(decided);
            }
            read(self, wanted)?;
        }
    }

    pub fn answer(&mut self, query: Query, answer: Answer) {
        self.lists.insert(query, answer);
    }

    pub fn answer_inquiry(&mut self, inquiry: Inquiry, answer: Result<Value, Cause>) {
        self.inquiries.insert(inquiry, answer);
    }

    pub fn answers(&self) -> impl Iterator<Item = (&Query, &Answer)> {
        self.lists.iter()
    }

    /// The narrowest answer so far that holds everything `query` asks for.
    fn covering(&self, query: &Query) -> Option<&[Arc<Object>]> {
        query.and_wider().find_map(|wider| match self.lists.get(&wider)? {
            Answer::Read(objects) => Some(objects.as_slice()),
            Answer::NotInstalled => Some(&[]),
            Answer::Partial(..) | Answer::Unavailable(_) => None,
        })
    }

    pub fn now(&self) -> Timestamp {
        self.origin.taken_at
    }

    /// Whether this time is known, and further back than `age`.
    pub fn is_older(&self, time: Time, age: SignedDuration) -> bool {
        time.get().is_some_and(|time| self.now().duration_since(time) > age)
    }

    pub fn is_installed(&self, kind: Kind) -> Known<bool> {
        // A kind is forbidden only if the server serves it.
        self.aside_if(Gap::is_forbidden, || self.objects(kind, Scope::all()))
            .map(drop)
            .or_else(|gap| if gap.is_forbidden() { Ok(()) } else { Err(gap) })?;
        Ok(!matches!(self.lists.get(&Query { kind, scope: Scope::all() }), Some(Answer::NotInstalled)))
    }

    /// A kubectl command for this cluster, ready to paste.
    pub fn kubectl<'a>(&'a self, words: impl IntoIterator<Item = &'a str>) -> String {
        self.origin.kubectl(words)
    }

    /// A command of this plugin, likewise.
    pub fn warmpool<'a>(&'a self, words: impl IntoIterator<Item = &'a str>) -> String {
        self.origin.warmpool(words)
    }

    /// Objects of any kind. A kind that is not installed has none.
    pub fn objects(&self, kind: Kind, scope: Scope) -> Known<Vec<&Object>> {
        let query = Query { kind, scope };
        if let Some(objects) = self.covering(&query) {
            return Ok(objects
                .iter()
                .map(Arc::as_ref)
                .filter(|object| query.scope.contains(object))
                .collect());
        }
        let cause = match self.lists.get(&query) {
            Some(Answer::Unavailable(cause) | Answer::Partial(_, cause)) => cause.clone(),
            _ => {
                self.wanted.borrow_mut().queries.insert(query.clone());
                Cause::NotReadYet
            }
        };
        Err(self.note(Gap::new(Subject::Query(query), cause)))
    }

    /// The objects that are known to be there, even if they are not all.
    pub fn seen<T: Resource>(&self, scope: Scope) -> Vec<&T> {
        self.list(scope.clone()).unwrap_or_else(|_| match self.lists.get(&Query { kind: T::KIND, scope }) {
            Some(Answer::Partial(objects, _)) => objects.iter().filter_map(|object| T::of(object)).collect(),
            _ => Vec::new(),
        })
    }

    pub fn list<T: Resource>(&self, scope: Scope) -> Known<Vec<&T>> {
        Ok(self.objects(T::KIND, scope)?.into_iter().filter_map(T::of).collect())
    }

    pub fn all<T: Resource>(&self) -> Known<Vec<&T>> {
        self.list(Scope::all())
    }

    /// One object. The namespace of a cluster-scoped kind is empty.
    pub fn get<T: Resource>(&self, namespace: &str, name: &str) -> Known<Option<&T>> {
        Ok(self.list(Scope::within(namespace).named(name))?.pop())
    }

    pub fn workloads(&self, kind: Kind, scope: Scope) -> Known<Vec<Workload<'_>>> {
        Ok(self.objects(kind, scope)?.into_iter().filter_map(Workload::of).collect())
    }

    pub fn workload(&self, object: &ObjectRef) -> Known<Option<Workload<'_>>> {
        Ok(self.workloads(object.kind, Scope::of(object))?.pop())
    }

    pub fn inquire(&self, inquiry: Inquiry) -> Known<&Value> {
        let cause = match self.inquiries.get(&inquiry) {
            Some(Ok(answer)) => return Ok(answer),
            Some(Err(cause)) => cause.clone(),
            None => {
                self.wanted.borrow_mut().inquiries.insert(inquiry.clone());
                Cause::NotReadYet
            }
        };
        Err(self.note(Gap::new(Subject::Inquiry(inquiry), cause)))
    }

    /// Asks now for whole kinds that are needed later, so that they do not cost a round each.
    pub fn prefetch(&self, kinds: &[Kind]) {
        kinds.iter().for_each(|kind| drop(self.ahead(|| self.objects(*kind, Scope::all()))));
    }

    /// Asks ahead of need. No gap is noted: whatever comes to depend on one asks again, or notes it.
    pub fn ahead<T>(&self, read: impl FnOnce() -> T) -> T {
        let before = self.gaps.borrow().len();
        let value = read();
        self.gaps.borrow_mut().truncate(before);
        value
    }

    /// Notes that the decision depends on something unknown.
    pub fn note(&self, gap: Gap) -> Gap {
        let weight = if gap.is_left_out() { Weight::Aside } else { Weight::Material };
        self.gaps.borrow_mut().push((gap.clone(), weight));
        gap
    }

    /// For a kind that a file may lack harmlessly, where this `evidence` shows that the cluster has it.
    pub fn needed<T>(&self, answer: Known<T>, evidence: &str) -> Known<T> {
        let partial = |gap: Gap| self.note(Gap { cause: Cause::Partial(evidence.into()), ..gap });
        answer.map_err(|gap| if gap.is_left_out() { partial(gap) } else { gap })
    }

    /// The events of one reason in a namespace, or in all if that is empty.
    pub fn events(&self, namespace: &str, reason: &str) -> Known<Vec<&Event>> {
        self.list(Scope::within(namespace).with(Filter::Reason(reason.into())))
    }

    /// Also returns what `read` asked for in vain.
    pub fn watching<T>(&self, read: impl FnOnce() -> T) -> Decided<T> {
        let before = self.gaps.borrow().len();
        Decided { value: read(), gaps: Gaps(self.gaps.borrow()[before..].to_vec()) }
    }

    /// What `read` gives, unless it went past a material gap on its way.
    pub fn whole<T>(&self, read: impl FnOnce() -> Known<T>) -> Known<T> {
        self.watching(read).transpose()?.whole()
    }

    /// Gives this weight to those gaps of `read` that are `chosen`.
    pub fn weighing<T>(&self, weight: Weight, chosen: impl Fn(&Gap) -> bool, read: impl FnOnce() -> T) -> T {
        let before = self.gaps.borrow().len();
        let value = read();
        self.gaps.borrow_mut()[before..]
            .iter_mut()
            .filter(|(gap, _)| chosen(gap))
            .for_each(|it| it.1 = weight);
        value
    }

    /// For reads that can only cost a remark or a warning. Their gaps are still listed.
    pub fn aside<T>(&self, read: impl FnOnce() -> T) -> T {
        self.aside_if(|_| true, read)
    }

    pub fn aside_if<T>(&self, chosen: impl Fn(&Gap) -> bool, read: impl FnOnce() -> T) -> T {
        self.weighing(Weight::Aside, chosen, read)
    }
}
