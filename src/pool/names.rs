//! Names as users give them.

use std::fmt;
use std::net::IpAddr;
use std::str::FromStr;

use anyhow::{Context, Result, anyhow, bail, ensure};

use crate::objects::{Kind, Node, Object, ObjectRef, labels};
use crate::snapshot::{Scope, Snapshot};
use crate::text::{self, Lines};

/// `NAME` or `NAMESPACE/NAME`, as the user gives it.
#[derive(Clone, Debug, PartialEq)]
pub struct NamePath {
    pub namespace: Option<String>,
    pub name: String,
}

impl NamePath {
    /// The kind in a pool's `deploy/NAME` or `sts/NAME`, which could also be a namespace.
    pub fn kind(&self) -> Option<Kind> {
        Self::kind_of(self.namespace.as_deref())
    }

    fn kind_of(word: Option<&str>) -> Option<Kind> {
        match word?.trim_end_matches(".apps") {
            "deploy" | "deployment" | "deployments" => Some(Kind::Deployment),
            "sts" | "statefulset" | "statefulsets" => Some(Kind::StatefulSet),
            _ => None,
        }
    }

    /// Where to look for the pool of this name.
    pub fn pool_namespace_or<'a>(&'a self, flag: Option<&'a str>) -> Result<Option<&'a str>> {
        if self.kind().is_some() { Ok(flag) } else { self.namespace_or(flag) }
    }

    /// Its own namespace, or else that of `-n`. They must not disagree.
    pub fn namespace_or<'a>(&'a self, flag: Option<&'a str>) -> Result<Option<&'a str>> {
        match (self.namespace.as_deref(), flag) {
            (Some(own), Some(flag)) if own != flag => {
                bail!("{self} is in namespace {own}, but -n says {flag}; give only one")
            }
            (own, flag) => Ok(own.or(flag)),
        }
    }
}

impl FromStr for NamePath {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (namespace, name) =
            text.split_once('/').map_or((None, text), |(namespace, name)| (Some(namespace), name));
        if let Some((namespace, name)) = name.split_once('/').filter(|_| Self::kind_of(namespace).is_some()) {
            return Err(format!("leave out the kind, as in {namespace}/{name}"));
        }
        if !namespace.into_iter().chain([name]).all(labels::is_dns_subdomain) {
            return Err("expected NAME or NAMESPACE/NAME, in lower-case letters, digits, '-' and '.'".into());
        }
        Ok(Self { namespace: namespace.map(Into::into), name: name.into() })
    }
}

impl fmt::Display for NamePath {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.namespace.iter().try_for_each(|namespace| write!(f, "{namespace}/"))?;
        f.write_str(&self.name)
    }
}

/// `KIND/NAME` or `KIND/NAMESPACE/NAME`, as `--for` takes it.
#[derive(Clone, Debug, PartialEq)]
pub struct StartName {
    pub kind: Kind,
    pub path: NamePath,
}

impl FromStr for StartName {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let expected = "expected workspacetemplate/NAME, workspace/NAME, deployment/NAME or pod/NAME, or KIND/NAMESPACE/NAME";
        if text.contains(',') {
            return Err("give one name; `install` and `set` take --for once for each".into());
        }
        let (kind, path) = text.split_once('/').ok_or(expected)?;
        let kind = match kind.to_lowercase().split('.').next().unwrap_or_default().trim_end_matches('s') {
            "workspacetemplate" => Kind::WorkspaceTemplate,
            "workspace" | "space" => Kind::Workspace,
            "deployment" | "deploy" => Kind::Deployment,
            "pod" | "po" => Kind::Pod,
            _ => return Err(expected.into()),
        };
        Ok(Self { kind, path: path.parse()? })
    }
}

impl From<&ObjectRef> for StartName {
    fn from(object: &ObjectRef) -> Self {
        Self {
            kind: object.kind,
            path: NamePath { namespace: Some(object.namespace.clone()), name: object.name.clone() },
        }
    }
}

impl StartName {
    /// Parses the stored starts of one pool as `--for` parses each.
    pub fn parse_all(names: &[String]) -> Result<Vec<Self>> {
        const MAX_STARTS: usize = 100;
        ensure!(names.len() <= MAX_STARTS, "a pool serves at most {MAX_STARTS} starts");
        names.iter().map(|name| name.parse().map_err(|error| anyhow!("{name:?}: {error}"))).collect()
    }

    /// `None` if there is no such object.
    pub fn find<'a>(&self, snapshot: &'a Snapshot) -> Result<Option<&'a Object>> {
        let scope = Scope::within(self.path.namespace.as_deref().unwrap_or_default()).named(&self.path.name);
        let mut found = snapshot.objects(self.kind, scope)?;
        if found.len() > 1 {
            let full = found.iter().map(|object| Self::from(&ObjectRef::of(self.kind, object.metadata())));
            bail!("{self} is ambiguous; use one of {}", text::joined(full, ", "));
        }
        Ok(found.pop())
    }
}

impl fmt::Display for StartName {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}/{}", self.kind.name().to_lowercase(), self.path)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, strum::Display)]
pub enum Noun {
    #[strum(to_string = "pool")]
    Pool,
    #[strum(to_string = "node pool")]
    NodePool,
    PriorityClass,
    Workspace,
    WorkspaceTemplate,
}

/// Several objects fit where one is needed. On a terminal the user is asked.
#[derive(Debug)]
pub struct Ambiguous {
    pub noun: Noun,
    pub candidates: Vec<String>,
}

impl fmt::Display for Ambiguous {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "more than one {} fits; name one of", self.noun)
    }
}

impl Ambiguous {
    /// The only candidate, if there is any.
    pub fn single<T>(noun: Noun, mut candidates: Vec<T>, name: impl Fn(&T) -> String) -> Result<Option<T>> {
        if candidates.len() > 1 {
            let candidates: Vec<String> = candidates.iter().map(name).collect();
            let listed = candidates.iter().fold(Lines::new(""), |lines, name| lines.with_command(name));
            return Err(anyhow::Error::new(listed).context(Self { noun, candidates }));
        }
        Ok(candidates.pop())
    }
}

#[derive(Debug)]
pub struct NoSuchNode {
    name: String,
    list: String,
}

impl fmt::Display for NoSuchNode {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "there is no node {}; see `{}`", self.name, self.list)
    }
}

/// The node of this name, `node/NAME` or address.
pub fn node_by_name<'a>(snapshot: &'a Snapshot, given: &str) -> Result<&'a Node> {
    let name =
        ["node/", "nodes/", "no/"].iter().find_map(|prefix| given.strip_prefix(prefix)).unwrap_or(given);
    if let Some(node) = snapshot.get::<Node>("", name)? {
        return Ok(node);
    }
    let Ok(address) = name.parse::<IpAddr>() else {
        bail!(NoSuchNode { name: name.into(), list: snapshot.kubectl(["get", "nodes"]) })
    };
    let mut found = snapshot.all::<Node>()?;
    found.retain(|node| node.status.addresses.iter().any(|it| it.address.parse() == Ok(address)));
    if found.len() > 1 {
        bail!(
            "{} all have the address {address}; name one",
            found.iter().map(|node| node.name()).collect::<Vec<_>>().join(", ")
        );
    }
    found.pop().with_context(|| format!("no node has the name or address {address}"))
}
