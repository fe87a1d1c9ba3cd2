//! What could not be read, why, and how much that matters.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use strum::IntoStaticStr;

use super::inquiry::Inquiry;
use super::query::{Filter, Query};
use crate::objects::{Kind, ObjectRef};
use crate::text::{self, Reason};

/// An answer, or why there is none. Where the answer can be "nothing", that is an `Option` inside.
pub type Known<T> = Result<T, Gap>;

/// Something that could not be read. What depends on it is unknown.
#[derive(Clone, Debug, PartialEq)]
pub struct Gap {
    pub subject: Arc<Subject>,
    pub cause: Cause,
}

#[derive(Debug, PartialEq)]
pub enum Subject {
    Query(Query),
    Inquiry(Inquiry),
    Object(ObjectRef),
    Other(&'static str),
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, IntoStaticStr)]
#[serde(rename_all = "camelCase")]
#[strum(serialize_all = "kebab-case")]
pub enum Cause {
    /// The next round of reads will answer it.
    NotReadYet,
    NotInInput,
    /// The input holds some of it, or signs of it, as this describes.
    Partial(String),
    /// A flag is needed, which this names.
    NotAsked(String),
    Forbidden(String),
    Failed(String),
    /// The object was read, and its content is invalid.
    Invalid(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Weight {
    /// It can only have cost a remark or a warning.
    Aside,
    /// No check passes, no wait ends and no plan runs. A gap has this weight unless a decision gives it another.
    Material,
    /// What remains is no answer, even where it shows a problem.
    Essential,
}

/// All that one decision asked for in vain.
#[derive(Debug, Default)]
pub struct Gaps(pub(super) Vec<(Gap, Weight)>);

/// A decision's value, with what it could not read.
#[derive(Debug)]
#[must_use]
pub struct Decided<T> {
    pub value: T,
    pub gaps: Gaps,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct NotChecked {
    pub what: String,
    pub reason: String,
    pub code: &'static str,
}

impl Gap {
    pub fn new(subject: Subject, cause: Cause) -> Self {
        Self { subject: Arc::new(subject), cause }
    }

    pub fn is_forbidden(&self) -> bool {
        matches!(self.cause, Cause::Forbidden(_))
    }

    pub fn is_about(&self, kind: Kind) -> bool {
        matches!(&*self.subject, Subject::Query(query) if query.kind == kind)
    }

    /// The only namespace that the failed read was for.
    pub fn namespace(&self) -> Option<&str> {
        let Subject::Query(query) = &*self.subject else { return None };
        query.scope.namespace.as_deref()
    }

    /// Whether a flag leaves it out, or a file lacks a kind of which a cluster may well have none.
    pub fn is_left_out(&self) -> bool {
        const ALWAYS_THERE: [Kind; 4] = [Kind::Node, Kind::Pod, Kind::Deployment, Kind::PriorityClass];
        match (&self.cause, &*self.subject) {
            (Cause::NotInInput, Subject::Query(query)) => !ALWAYS_THERE.contains(&query.kind),
            (cause, _) => matches!(cause, Cause::NotInInput | Cause::NotAsked(_)),
        }
    }

    pub fn listed(&self) -> NotChecked {
        NotChecked { what: self.subject.to_string(), reason: self.cause.to_string(), code: self.cause.code() }
    }
}

impl Gaps {
    /// The first that weighs at least so much.
    pub fn first(&self, least: Weight) -> Option<&Gap> {
        self.0.iter().find(|(_, weight)| *weight >= least).map(|(gap, _)| gap)
    }

    /// For what a command lacked after its decision was made.
    pub fn add(&mut self, gap: Gap) {
        self.0.push((gap, Weight::Material));
    }

    pub fn retain(&mut self, keep: impl Fn(&Gap) -> bool) {
        self.0.retain(|(gap, _)| keep(gap));
    }

    /// Each once, with the pods of many nodes as one entry.
    pub fn listed(&self) -> Vec<NotChecked> {
        let (mut listed, mut nodes) = (BTreeSet::new(), BTreeMap::<&Cause, BTreeSet<&str>>::new());
        for (gap, _) in &self.0 {
            match &*gap.subject {
                Subject::Query(query)
                    if let Some(Filter::Node(node)) = &query.scope.filter
                        && !node.is_empty() =>
                {
                    nodes.entry(&gap.cause).or_default().insert(node)
                }
                _ => listed.insert(gap.listed()),
            };
        }
        let by_node = nodes.into_iter().map(|(cause, nodes)| NotChecked {
            what: format!("pods on {}", text::some_of(&Vec::from_iter(nodes))),
            reason: cause.to_string(),
            code: cause.code(),
        });
        listed.into_iter().chain(by_node).collect()
    }
}

impl<T> Decided<T> {
    /// The value, unless it depends on something that was not read.
    pub fn whole(self) -> Known<T> {
        self.gaps.first(Weight::Material).cloned().map_or(Ok(self.value), Err)
    }
}

impl<T, E> Decided<Result<T, E>> {
    pub fn transpose(self) -> Result<Decided<T>, E> {
        Ok(Decided { value: self.value?, gaps: self.gaps })
    }
}

pub trait PastGap<T> {
    /// Goes on with nothing in place of what is unknown. The gap stays noted, with its weight.
    fn known_part(self) -> T;
}

impl<T: Default> PastGap<T> for Known<T> {
    fn known_part(self) -> T {
        self.ok().unwrap_or_default()
    }
}

pub trait AskAll<T, E>: Iterator<Item = Result<T, E>> + Sized {
    /// Puts every question before it gives up on the first, so that they all cost one round.
    fn ask_all(self) -> Result<Vec<T>, E> {
        self.collect::<Vec<_>>().into_iter().collect()
    }
}

impl<T, E, I: Iterator<Item = Result<T, E>>> AskAll<T, E> for I {}

impl fmt::Display for Subject {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Query(query) => query.fmt(f),
            Self::Inquiry(inquiry) => inquiry.fmt(f),
            Self::Object(object) => object.fmt(f),
            Self::Other(what) => f.write_str(what),
        }
    }
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::NotReadYet => f.write_str("not read"),
            Self::NotInInput => f.write_str("not in the input"),
            Self::Partial(sign) => write!(
                f,
                "the input seems incomplete, since {sign}; `kubectl warmpool snapshot --all-nodes` saves all that is needed"
            ),
            Self::NotAsked(message)
            | Self::Forbidden(message)
            | Self::Failed(message)
            | Self::Invalid(message) => f.write_str(message),
        }
    }
}

impl fmt::Display for Gap {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "cannot read {}: {}", self.subject, self.cause)
    }
}

impl std::error::Error for Gap {}
