//! A cluster-proportional-autoscaler (CPA): what it scales, and what it reads.

use super::cpa_params::Params;
use crate::objects::{ConfigMap, Flags, Kind, Node, ObjectRef, Program, Selector, Workload, labels};
use crate::scheduling::authorization::review_access;
use crate::snapshot::{Known, Scope, Snapshot};

#[derive(Clone, Debug)]
pub struct Cpa<'a> {
    pub workload: Workload<'a>,
    flags: Flags<'a>,
}

impl<'a> Cpa<'a> {
    pub fn all_in(workload: Workload<'a>) -> impl Iterator<Item = Self> {
        Program::Cpa.flags_in(workload.spec()).map(move |flags| Self { workload, flags })
    }

    /// Whether its pods run something else too, which would stop with it.
    pub fn has_company(&self) -> bool {
        self.workload.spec().lasting_containers().count() > 1
    }

    pub fn path(&self) -> String {
        self.workload.metadata.path()
    }

    /// Where its ConfigMap and targets are. CPA exits if it is not told; its own is then the best guess.
    pub fn namespace(&self) -> &'a str {
        self.flags.get("namespace").unwrap_or(&self.workload.metadata.namespace)
    }

    /// Whether it runs in the namespace of its targets.
    pub fn is_local(&self) -> bool {
        self.namespace() == self.workload.metadata.namespace
    }

    /// Whether it may scale `target`. From another namespace, only RBAC can show that.
    pub fn may_scale(&self, snapshot: &Snapshot, target: &ObjectRef) -> Known<bool> {
        if self.is_local() {
            Ok(true)
        } else {
            review_access(snapshot, &self.workload, "update", target, "scale")
        }
    }

    /// Each target as `kind/name`.
    pub fn target_names(&self) -> Vec<String> {
        self.flags
            .get("target")
            .unwrap_or_default()
            .split(',')
            .map(|target| target.trim().to_lowercase())
            .collect()
    }

    /// The targets that could be pools, also those spelled in a way that CPA rejects.
    pub fn targets(&self) -> Vec<ObjectRef> {
        self.target_names().iter().filter_map(|target| self.reference_to(target)).collect()
    }

    pub fn reference_to(&self, target: &str) -> Option<ObjectRef> {
        let (kind, name) = target.split_once('/')?;
        let kind = match kind.trim_end_matches('s') {
            "deployment" => Kind::Deployment,
            "statefulset" => Kind::StatefulSet,
            _ => return None,
        };
        Some(ObjectRef::new(kind, self.namespace(), name))
    }

    /// Why CPA exits at start with these flags, if it does.
    pub fn flag_fault(&self) -> Option<String> {
        let known = |target: &String| {
            target.split_once('/').is_some_and(|(kind, _)| {
                matches!(kind, "deployment" | "replicaset" | "replicationcontroller")
            })
        };
        if let Some(target) = self.target_names().iter().find(|target| !known(target)) {
            return Some(format!(
                "--target={target} is not deployment/NAME, replicaset/NAME or replicationcontroller/NAME"
            ));
        }
        if let Some(missing) =
            ["configmap", "namespace"].iter().find(|name| self.flags.get(name).is_none_or(str::is_empty))
        {
            return Some(format!("--{missing} is not set"));
        }
        if self.config_map().name.is_empty() {
            return Some("--configmap is not the name of a ConfigMap".into());
        }
        let period = self
            .flags
            .get("poll-period-seconds")
            .filter(|period| !period.parse::<i64>().is_ok_and(|period| period >= 1));
        period
            .map(|period| format!("--poll-period-seconds={period} is not a whole number above 0"))
            .or(self.node_selector().err().map(|error| format!("--nodelabels is not a selector: {error}")))
    }

    pub fn poll_seconds(&self) -> u64 {
        self.flags.get("poll-period-seconds").and_then(|seconds| seconds.parse().ok()).unwrap_or(10)
    }

    pub fn config_map(&self) -> ObjectRef {
        // A value that cannot name an object must not reach a suggested command, where it could be a flag.
        let name = self.flags.get("configmap").filter(|name| labels::is_dns_subdomain(name));
        ObjectRef::new(Kind::ConfigMap, self.namespace(), name.unwrap_or_default())
    }

    pub fn has_default_params(&self) -> bool {
        self.flags.get("default-params").is_some()
    }

    pub fn is_running(&self) -> bool {
        self.workload.replicas() > 0 && self.workload.ready_replicas() > 0
    }

    /// Whether it is setting the replicas now.
    pub fn is_at_work(&self) -> bool {
        self.is_running() && self.flag_fault().is_none()
    }

    pub fn node_selector(&self) -> Result<Selector, String> {
        self.flags.get("nodelabels").unwrap_or_default().parse()
    }

    /// The nodes that it selects.
    pub fn nodes<'s>(&self, snapshot: &'s Snapshot) -> Known<Vec<&'s Node>> {
        self.node_selector().map_or(Ok(Vec::new()), |selector| snapshot.list(Scope::all().labelled(selector)))
    }

    /// What it would set now with these parameters.
    pub fn target(&self, snapshot: &Snapshot, params: &Params) -> Known<i32> {
        Ok(params.target(&self.nodes(snapshot)?).try_into().unwrap_or(i32::MAX))
    }

    /// Its formula, or why CPA rejects it.
    pub fn params(&self, snapshot: &Snapshot) -> Known<Result<Params, String>> {
        let map = self.config_map();
        Ok(match (snapshot.get::<ConfigMap>(&map.namespace, &map.name)?, self.flags.get("default-params")) {
            (Some(map), _) => Params::of_config_map(&map.data),
            (None, Some(defaults)) => Params::of_defaults(defaults),
            (None, None) => Err(format!("{map} does not exist")),
        })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::objects::Object;

    #[test]
    fn any_flags_are_read_without_a_panic() {
        let flags = [
            "--target",
            "--target=deployment/a",
            "--configmap",
            "--nodelabels=",
            "--default-params=",
            "{\"linear\":",
            "=",
            " ",
            "'",
            "$(",
            "é",
            ",",
            "/",
            "--",
        ];
        let mut random = fastrand::Rng::with_seed(7);
        for _ in 0..1000 {
            let words = [(); 3]
                .map(|()| (0..random.u8(1..5)).map(|_| random.choice(flags).unwrap()).collect::<String>());
            for command in [json!(words), json!(["sh", "-c", words.join(" ")])] {
                let spec =
                    json!({"containers": [{"image": "cluster-proportional-autoscaler", "command": command}]});
                let object =
                    Object::read(Kind::Deployment, json!({"spec": {"template": {"spec": spec}}})).unwrap();
                let cpa = Cpa::all_in(Workload::of(&object).unwrap())
                    .next()
                    .expect("its image says that it is CPA");
                assert!(cpa.flag_fault().is_some(), "it is told no namespace: {words:?}");
                assert!(cpa.targets().len() <= cpa.target_names().len());
            }
        }
    }
}
