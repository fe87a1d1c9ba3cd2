//! What every object has: metadata, times and conditions.

use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::slim::protobuf_structs;

pub use jiff::{SignedDuration, Timestamp};

pub type Labels = BTreeMap<String, String>;

/// The label of the objects that we create, and our name in it and as a field manager.
pub const MANAGED_BY: &str = "app.kubernetes.io/managed-by";
pub const US: &str = "kubectl-warmpool";

pub const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

/// On a Secret that is deleted with the ServiceAccount that it names.
pub const TOKEN_OF: &str = "kubernetes.io/service-account.name";
const ARGO_LABEL: &str = "argocd.argoproj.io/instance";

protobuf_structs! {
    struct Metadata {
        #[prost(string, tag = "1")] name: String,
        #[prost(string, tag = "3")] namespace: String,
        #[prost(string, tag = "5")] uid: String,
        #[prost(int64, tag = "7")] generation: i64,
        #[prost(message, required, tag = "8")] creation_timestamp: Time,
        #[prost(message, optional, tag = "9")] deletion_timestamp: Option<Time>,
        #[prost(btree_map = "string, string", tag = "11")] labels: Labels,
        #[prost(btree_map = "string, string", tag = "12")] annotations: Labels,
        #[prost(message, repeated, tag = "13")] owner_references: Vec<OwnerReference>,
    }

    struct OwnerReference {
        #[prost(string, tag = "1")] kind: String,
        #[prost(string, tag = "3")] name: String,
        #[prost(string, tag = "4")] uid: String,
        #[prost(bool, tag = "6")] controller: bool,
    }

    /// A condition of a pod, a node or a custom resource.
    struct Condition {
        #[prost(string, tag = "1")] r#type: String,
        #[prost(string, tag = "2")] status: String,
        #[prost(message, required, tag = "4")] last_transition_time: Time,
        #[prost(string, tag = "5")] reason: String,
        #[prost(string, tag = "6")] message: String,
    }
}

impl Metadata {
    /// From an object with every field, annotations included.
    pub fn of_whole(live: &serde_json::Value) -> Self {
        let mut metadata = Self::deserialize(&live["metadata"]).ok().unwrap_or_default();
        // Argo CD can track by a label that charts set too. Only its field manager then gives it away.
        let mut entries = live["metadata"]["managedFields"].as_array().into_iter().flatten();
        if entries.any(|entry| entry["manager"].as_str().is_some_and(|name| name.starts_with("argocd")))
            && let Some(application) = metadata.label("app.kubernetes.io/instance").map(String::from)
        {
            metadata.labels.entry(ARGO_LABEL.into()).or_insert(application);
        }
        metadata
    }

    pub fn label(&self, key: &str) -> Option<&str> {
        self.labels.get(key).map(String::as_str)
    }

    pub fn annotation(&self, key: &str) -> Option<&str> {
        self.annotations.get(key).map(String::as_str)
    }

    pub fn controller(&self) -> Option<&OwnerReference> {
        self.owner_references.iter().find(|owner| owner.controller)
    }

    pub fn is_deleting(&self) -> bool {
        self.deletion_timestamp.is_some()
    }

    /// `NAMESPACE/NAME`, or the name alone for a cluster-scoped object.
    pub fn path(&self) -> String {
        if self.namespace.is_empty() {
            self.name.clone()
        } else {
            format!("{}/{}", self.namespace, self.name)
        }
    }

    /// What keeps the object in a state of its own choosing, if anything does.
    pub fn manager(&self) -> Option<Manager> {
        let flux =
            |group: &str| Some(Manager::Flux(self.label(&format!("{group}.toolkit.fluxcd.io/name"))?.into()));
        let argo = self.annotation("argocd.argoproj.io/tracking-id").and_then(|id| id.split(':').next());
        if let Some(application) = argo.or(self.label(ARGO_LABEL)) {
            Some(Manager::ArgoCd(application.into()))
        } else if let Some(flux) = ["kustomize", "helm"].into_iter().find_map(flux) {
            Some(flux)
        } else {
            self.controller()
                .map(|owner| Manager::Operator(format!("{} {}", owner.kind, owner.name)))
                .or(self.helm())
        }
    }

    /// Its Helm release, also where Flux drives Helm. Argo CD only renders charts, and makes no release.
    pub fn helm(&self) -> Option<Manager> {
        let first_label = |keys: [&str; 2]| keys.iter().find_map(|key| self.label(key));
        let is_rendered =
            self.annotation("argocd.argoproj.io/tracking-id").or(self.label(ARGO_LABEL)).is_some();
        let is_labelled =
            first_label(["app.kubernetes.io/managed-by", "heritage"]) == Some("Helm") && !is_rendered;
        let release = self.annotation("meta.helm.sh/release-name");
        let name = release.or(first_label(["app.kubernetes.io/instance", "release"]));
        (release.is_some() || is_labelled).then(|| Manager::Helm(name.map(Into::into)))
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Manager {
    Helm(Option<String>),
    ArgoCd(String),
    Flux(String),
    Operator(String),
}

impl Manager {
    pub fn is_gitops(&self) -> bool {
        matches!(self, Self::ArgoCd(_) | Self::Flux(_))
    }
}

impl std::fmt::Display for Manager {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::Helm(None) => f.write_str("Helm"),
            Self::Helm(Some(release)) => write!(f, "Helm (release {release})"),
            Self::ArgoCd(application) => write!(f, "Argo CD (application {application})"),
            Self::Flux(name) => write!(f, "Flux ({name})"),
            Self::Operator(owner) => write!(f, "the operator of {owner}"),
        }
    }
}

impl Condition {
    pub fn find<'a>(conditions: &'a [Self], name: &str) -> Option<&'a Self> {
        conditions.iter().find(|condition| condition.r#type == name)
    }

    pub fn holds(conditions: &[Self], name: &str) -> bool {
        Self::find(conditions, name).is_some_and(|condition| condition.status == "True")
    }
}

/// A time in whole seconds. Zero stands for "not set", as it does on the wire.
#[derive(Clone, Copy, PartialEq, prost::Message)]
pub struct Time {
    #[prost(int64, tag = "1")]
    seconds: i64,
}

impl Time {
    /// 0 if it is not set.
    pub fn as_second(self) -> i64 {
        self.get().map_or(0, Timestamp::as_second)
    }

    pub fn get(self) -> Option<Timestamp> {
        Timestamp::from_second(self.seconds).ok().filter(|_| self.seconds > 0)
    }
}

impl From<Timestamp> for Time {
    fn from(time: Timestamp) -> Self {
        Self { seconds: time.as_second() }
    }
}

impl Serialize for Time {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.get().serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Time {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Timestamp::deserialize(deserializer).map(Self::from)
    }
}

/// Parses a duration as Go writes it, such as `1h30m`.
pub fn go_duration(text: &str) -> Option<std::time::Duration> {
    text.parse::<kube::core::Duration>().ok().filter(|duration| !duration.is_negative()).map(Into::into)
}
