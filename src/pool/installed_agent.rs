//! The agent that `agent install` made: the subject of our ClusterRoleBinding, which no namespace can write.

use anyhow::{Result, anyhow};
use serde::{Deserialize, Serialize};

use super::names::NamePath;
use super::record::Record;
use crate::objects::{ClusterRoleBinding, Kind, Metadata, ObjectRef};
use crate::snapshot::Gap;
use crate::snapshot::{Access, AskAll, Inquiry, Known, Snapshot};

/// The name of the Lease, and of all else that `agent install` makes.
pub const AGENT: &str = "kubectl-warmpool-agent";

/// On the agent's ClusterRoleBinding, with a copy on its ClusterRole. Release 0.2.0 put it on its Deployment.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Follows {
    /// The pools that the agent is limited to, as `NAMESPACE/NAME`. Empty means no limit.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub only: Vec<String>,
}

impl Follows {
    /// Reads the installed agent's limit. If that is unknown, there is none.
    pub fn from_cluster(snapshot: &Snapshot) -> Self {
        snapshot
            .ahead(|| InstalledAgent::find(snapshot).ok()??.read_limit(snapshot).ok()?)
            .unwrap_or_default()
    }
}

/// Whether `error` is a ConfigMap read that the installed agent's limit forbids on purpose.
///
/// The limit is read only for such an error, so an agent with no limit makes no request for it.
pub fn is_outside_agent_limit(snapshot: &Snapshot, error: &Gap) -> bool {
    let is_outside = |namespace| {
        let (paths, prefix) = (Follows::from_cluster(snapshot).only, format!("{namespace}/"));
        !paths.is_empty() && !paths.iter().any(|path| path.starts_with(&prefix))
    };
    error.is_forbidden() && error.is_about(Kind::ConfigMap) && error.namespace().is_some_and(is_outside)
}

/// Returns the advice for an agent that does not run: to inspect the installed one, or else to install one.
pub fn format_absent_agent_advice(snapshot: &Snapshot) -> String {
    let find_deployment = || {
        let namespace = InstalledAgent::find(snapshot).ok()??.namespace;
        snapshot.workload(&ObjectRef::new(Kind::Deployment, namespace, AGENT)).ok()?.map(|_| namespace)
    };
    match snapshot.ahead(find_deployment) {
        Some(namespace) => {
            let command = snapshot.kubectl(["describe", "deployment", AGENT, "-n", namespace]);
            format!("See why the installed agent does not run: `{command}`.")
        }
        None => format!("Install one: `{}`.", snapshot.warmpool(["agent", "install", "--image", "IMAGE"])),
    }
}

impl Record for Follows {
    const KEY: &str = "kubectl-warmpool/follows";

    fn label(&self) -> String {
        "true".into()
    }

    fn validate(&self) -> Result<()> {
        self.only
            .iter()
            .try_for_each(|path| path.parse::<NamePath>().map(drop).map_err(|error| anyhow!(error)))
    }
}

pub struct InstalledAgent<'a> {
    pub namespace: &'a str,
    service_account: &'a str,
    binding: &'a Metadata,
}

impl<'a> InstalledAgent<'a> {
    pub fn find(snapshot: &'a Snapshot) -> Known<Option<Self>> {
        Ok(snapshot.get::<ClusterRoleBinding>("", AGENT)?.and_then(|binding| {
            let subject =
                binding.subjects.iter().find(|subject| subject.kind == Kind::ServiceAccount.name())?;
            Some(Self {
                namespace: &subject.namespace,
                service_account: &subject.name,
                binding: &binding.metadata,
            })
        }))
    }

    /// Reads the pools that it is limited to. `None` means that the record has been lost.
    pub fn read_limit(&self, snapshot: &Snapshot) -> Result<Option<Follows>> {
        if let Some(record) = Follows::read(self.binding)? {
            return Ok(Some(record));
        }
        let deployment = snapshot.workload(&ObjectRef::new(Kind::Deployment, self.namespace, AGENT))?;
        Ok(deployment.map(|deployment| Follows::read(deployment.metadata)).transpose()?.flatten())
    }

    /// Returns those of the `required` verbs on objects that RBAC denies it now.
    pub fn list_missing_permissions(
        &self,
        snapshot: &Snapshot,
        required: impl IntoIterator<Item = (&'static str, ObjectRef)>,
    ) -> Known<Vec<Access>> {
        let review = |(verb, object)| {
            let account = Some((self.namespace.into(), self.service_account.into()));
            let access = Access { account, verb, object, subresource: "" };
            Ok((snapshot.inquire(Inquiry::Access(access.clone()))? != true).then_some(access))
        };
        Ok(required.into_iter().map(review).ask_all()?.into_iter().flatten().collect())
    }
}
