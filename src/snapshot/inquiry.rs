//! The questions that are not lists of objects.

use std::fmt;

use super::query::{Query, Scope};
use crate::objects::{Kind, ObjectRef};

/// A permission, of the caller or of a ServiceAccount.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Access {
    /// The ServiceAccount's namespace and name.
    pub account: Option<(String, String)>,
    pub verb: &'static str,
    /// With an empty name, it is about all objects of the kind.
    pub object: ObjectRef,
    pub subresource: &'static str,
}

impl Access {
    pub fn own(verb: &'static str, object: &ObjectRef) -> Self {
        // The server does not know a new object's name when it authorizes, and pods come and go.
        let is_named = verb != "create" && object.kind != Kind::Pod;
        let object = ObjectRef::new(object.kind, &object.namespace, if is_named { &object.name } else { "" });
        Self { account: None, verb, object, subresource: "" }
    }
}

impl fmt::Display for Access {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} {}", self.verb, self.object.kind.api().plural)?;
        let parts =
            [("/", self.subresource), (" ", &self.object.name), (" in namespace ", &self.object.namespace)];
        parts
            .iter()
            .filter(|(_, part)| !part.is_empty())
            .try_for_each(|(lead, part)| write!(f, "{lead}{part}"))
    }
}

/// A question that only a live cluster can answer, with JSON.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Inquiry {
    /// The object with every field, or `null` if there is none.
    Whole(ObjectRef),
    /// The same for all objects of a built-in kind in a namespace, or in every one if that is empty.
    WholeList(Kind, String),
    /// The group, kind and metadata of everything in this namespace.
    Contents(String),
    /// The caller's user name.
    User,
    /// Whether the permission is granted.
    Access(Access),
    /// The end of a container's log, as a string.
    Log { namespace: String, pod: String, container: String, previous: bool },
    /// Why the server would refuse this JSON manifest, as a string, or else the object that it would store.
    DryRun(String),
    /// The same for a pod that a plan would have a controller create.
    Admission(String),
    /// The server's warnings about this JSON merge patch, which it does not store.
    Warnings(ObjectRef, String),
    /// The output of `aws sagemaker describe-cluster`.
    Hyperpod(HyperpodCluster),
}

impl fmt::Display for Inquiry {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Whole(object) => object.fmt(f),
            Self::WholeList(kind, namespace) => Query { kind: *kind, scope: Scope::within(namespace) }.fmt(f),
            Self::Admission(_) => f.write_str("the server's verdict on a new placeholder"),
            Self::Contents(namespace) => write!(f, "all that namespace {namespace} holds"),
            Self::User => f.write_str("your user name"),
            Self::Access(_) => f.write_str("an access review"),
            Self::Log { namespace, pod, .. } => write!(f, "the log of pod {namespace}/{pod}"),
            Self::DryRun(_) | Self::Warnings(..) => f.write_str("a server dry-run"),
            Self::Hyperpod(cluster) => write!(f, "HyperPod cluster {}", cluster.name),
        }
    }
}

/// A HyperPod cluster, by name or ARN.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct HyperpodCluster {
    pub name: String,
    pub region: Option<String>,
}

impl HyperpodCluster {
    /// Keeps out anything that `aws` would take for an option or a `file://` address.
    pub fn check_word(text: &str) -> Result<String, &'static str> {
        let is_plain = text.chars().all(|character| character.is_ascii_alphanumeric() || character == '-');
        let is_arn = text.starts_with("arn:")
            && text.chars().all(|it| it.is_ascii_alphanumeric() || "-:/".contains(it));
        let is_valid = (is_plain && text.starts_with(char::is_alphanumeric)) || is_arn;
        is_valid.then(|| text.into()).ok_or("expected letters, digits and '-', or an ARN")
    }

    pub fn region(&self) -> Option<&str> {
        self.region.as_deref().or(self.name.split(':').nth(3))
    }

    pub fn looks_like_an_id(&self) -> bool {
        self.name.len() == 12
            && self.name.bytes().all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit())
    }
}
