//! Whether a workload is a pool. One that might do work or hold data never is, unless it is annotated.

use std::fmt;

use strum::IntoStaticStr;

use super::record::{Baseline, Install, Pause, PriorityChange, Record, Removal, Rollout};
use super::schedule::ScheduleRecord;
use crate::objects::{Container, Errand, Image, PriorityClass, Program, Workload};
use crate::scheduling::priority::Priority;
use crate::snapshot::{Gap, Known};

pub const POOL_ANNOTATION: &str = "kubectl-warmpool/pool";

/// The pod labels of published placeholder manifests. `None` takes any value.
const KNOWN_LABELS: [(&str, Option<&str>); 8] = [
    ("app", Some("spaces-placeholder")),
    ("app.cluster-overprovisioner/deployment", None),
    ("app.kubernetes.io/name", Some("cluster-overprovisioner-op")),
    ("app.kubernetes.io/name", Some("capacity-placeholder")),
    ("app.kubernetes.io/component", Some("user-placeholder")),
    ("component", Some("user-placeholder")),
    ("component", Some("node-placeholder")),
    ("run", Some("overprovisioning")),
];

#[derive(Clone, Debug, PartialEq)]
pub enum Standing {
    Pool,
    /// It looks like a pool, and is named, but never counted or changed.
    Candidate(Lack),
    Ordinary(Lack),
}

/// What keeps a workload from being a pool.
#[derive(Clone, Debug, PartialEq, IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub enum Lack {
    OptedOut,
    UnclearAnnotation,
    #[strum(serialize = "no-sign")]
    Sign,
    /// It has no sign, but only sleeps.
    SleepsUnsigned,
    Storage(&'static str),
    Port,
    HostNetwork,
    NodeName,
    /// The container of this name may do work.
    Works(String),
    Priority {
        own: i32,
        default: i32,
    },
    PriorityUnknown(Gap),
    /// Only Deployments and StatefulSets can be pools.
    Kind,
}

impl Standing {
    /// `classes` is called only if the answer depends on it.
    pub fn of<'c>(workload: &Workload, classes: impl FnOnce() -> Known<Vec<&'c PriorityClass>>) -> Self {
        let metadata = workload.metadata;
        match metadata.annotation(POOL_ANNOTATION).map(str::to_lowercase).as_deref() {
            Some("true") => return Self::Pool,
            Some("false") => return Self::Ordinary(Lack::OptedOut),
            Some(_) => return Self::Candidate(Lack::UnclearAnnotation),
            None => {}
        }
        let records = [
            Install::KEY,
            PriorityChange::KEY,
            Removal::KEY,
            Rollout::KEY,
            ScheduleRecord::KEY,
            Baseline::KEY,
        ];
        // `rollout undo` can remove the annotation, and a schedule must still end its own pause.
        let is_paused_by_schedule =
            || Pause::is_scheduled_on(metadata) && Program::Cpa.flags_in(workload.spec()).next().is_none();
        if records.iter().any(|key| metadata.label(key).is_some()) || is_paused_by_schedule() {
            return Self::Pool;
        }

        let containers = &workload.spec().containers;
        let all_are = |test: fn(&Container) -> bool| !containers.is_empty() && containers.iter().all(test);
        let runs_pause = all_are(|container| Image::new(&container.image).is_pause());
        // Some manifests give the pool's labels to its CPA as well.
        let is_labelled =
            has_known_label(workload) && Program::Cpa.flags_in(workload.spec()).next().is_none();
        let has_sign = runs_pause || is_labelled;
        if !has_sign && !all_are(is_idle) {
            return Self::Ordinary(Lack::Sign);
        }

        let stubborn =
            if runs_pause && is_labelled { None } else { failure_to_give_way(workload, classes()) };
        match (has_sign, more_than_room(workload), stubborn) {
            (true, None, None) => Self::Pool,
            (true, Some(lack), None) | (true, None, Some(lack)) => Self::Candidate(lack),
            (true, Some(lack), Some(_)) => Self::Ordinary(lack),
            (false, None, None) => Self::Candidate(Lack::SleepsUnsigned),
            (false, ..) => Self::Ordinary(Lack::Sign),
        }
    }

    pub fn lack(self) -> Option<Lack> {
        match self {
            Self::Pool => None,
            Self::Candidate(lack) | Self::Ordinary(lack) => Some(lack),
        }
    }
}

fn has_known_label(workload: &Workload) -> bool {
    KNOWN_LABELS.iter().any(|(key, wanted)| {
        workload.template.metadata.label(key).is_some_and(|value| wanted.is_none_or(|wanted| wanted == value))
    })
}

fn is_idle(container: &Container) -> bool {
    match Errand::of(container) {
        Errand::Unstated => Image::new(&container.image).is_pause(),
        errand => errand == Errand::Sleep,
    }
}

fn more_than_room(workload: &Workload) -> Option<Lack> {
    let spec = workload.spec();
    let volume = spec.volumes.iter().find_map(|volume| volume.source.storage());
    if let Some(storage) = volume.or(workload.has_claim_templates().then_some("a claim template")) {
        return Some(Lack::Storage(storage));
    }
    let worker = spec.lasting_containers().find(|container| !is_idle(container));
    if spec.all_containers().any(|container| !container.ports.is_empty()) {
        Some(Lack::Port)
    } else if spec.host_network {
        Some(Lack::HostNetwork)
    } else if !spec.pinned_node.is_empty() {
        Some(Lack::NodeName)
    } else {
        worker.map(|container| Lack::Works(container.name.clone()))
    }
}

fn failure_to_give_way(workload: &Workload, classes: Known<Vec<&PriorityClass>>) -> Option<Lack> {
    let classes = match classes {
        Ok(classes) => classes,
        Err(gap) => return Some(Lack::PriorityUnknown(gap)),
    };
    // A pool whose class is missing is a broken pool, which `recreate-priorityclass` mends.
    let own = Priority::admitted(&workload.spec().priority_class_name, &classes)?.value;
    let default = Priority::by_default(&classes).value;
    (own >= default).then_some(Lack::Priority { own, default })
}

impl fmt::Display for Lack {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::OptedOut => write!(f, "it is annotated {POOL_ANNOTATION}=false"),
            Self::UnclearAnnotation => {
                write!(f, "its annotation {POOL_ANNOTATION} is neither true nor false")
            }
            Self::Sign => f.write_str("it has neither a pause image nor a known placeholder label"),
            Self::SleepsUnsigned => {
                f.write_str("it only sleeps, but has neither a pause image nor a known placeholder label")
            }
            Self::Storage(storage) => write!(f, "it has {storage}"),
            Self::Port => f.write_str("it has a port"),
            Self::HostNetwork => f.write_str("it uses the host's network"),
            Self::NodeName => f.write_str("it is pinned to one node by nodeName"),
            Self::Works(container) => write!(f, "its container {container} may do work"),
            Self::Priority { own, default } => {
                write!(f, "its priority {own} is not below {default}, that of a pod with no class")
            }
            Self::PriorityUnknown(gap) => write!(f, "its priority is unknown ({gap})"),
            Self::Kind => f.write_str("only a Deployment or a StatefulSet can be a pool"),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, from_value, json};

    use super::Standing::{Candidate, Ordinary, Pool};
    use super::*;
    use crate::objects::{Kind, Object};

    fn standing(labels: &Value, class: &str, mut spec: Value) -> Standing {
        let classes: Vec<PriorityClass> = from_value(json!([
            {"metadata": {"name": "low"}, "value": 0},
            {"metadata": {"name": "usual"}, "value": 1000, "globalDefault": true},
        ]))
        .unwrap();
        spec["priorityClassName"] = class.into();
        if spec["containers"].is_null() {
            spec["containers"] = json!([{"name": "main", "image": "pause"}]);
        }
        let manifest = json!({"spec": {"template": {"metadata": {"labels": labels}, "spec": spec}}});
        let object = Object::read(Kind::Deployment, manifest).unwrap();
        // A snapshot saves the slim object, and must give the same answer.
        let saved = Object::read(Kind::Deployment, json!(object)).unwrap();
        let [live, saved] = [&object, &saved]
            .map(|it| Standing::of(&Workload::of(it).unwrap(), || Ok(classes.iter().collect())));
        assert_eq!(live, saved);
        live
    }

    #[test]
    fn a_pool_has_a_sign_holds_only_room_and_gives_way() {
        let (known, none) = (json!({"run": "overprovisioning"}), json!({}));
        let only = |container: Value| json!({"containers": [container]});
        let volume = |source: &str| json!({"volumes": [{"name": "v", source: {}}]});
        let sidecar = |command: Value| json!({"initContainers": [{"name": "side", "image": "x", "restartPolicy": "Always", "command": command}]});
        let sleeper = only(json!({"image": "busybox", "command": ["sleep"], "args": ["1d"]}));
        let works = |name: &str| Candidate(Lack::Works(name.into()));
        let stubborn = Candidate(Lack::Priority { own: 1000, default: 1000 });
        for (labels, class, spec, expected) in [
            (&none, "low", json!({}), Pool),
            (&none, "missing", json!({}), Pool),
            (&none, "", json!({}), stubborn.clone()),
            (&known, "", json!({}), Pool),
            (&known, "low", only(json!({"name": "a", "image": "mirror/sandbox"})), works("a")),
            (&known, "", sleeper.clone(), stubborn),
            (&known, "", only(json!({"name": "a", "image": "nginx"})), Ordinary(Lack::Works("a".into()))),
            (
                &known,
                "",
                only(json!({"image": "nginx", "ports": [{"containerPort": 80}]})),
                Ordinary(Lack::Port),
            ),
            (&known, "low", only(json!({"name": "a", "image": "x", "command": ["train"]})), works("a")),
            (&known, "low", only(json!({"name": "a", "image": "x", "livenessProbe": {}})), works("a")),
            (
                &known,
                "low",
                json!({"containers": [{"image": "pause"}, {"name": "b", "image": "x"}]}),
                works("b"),
            ),
            (&known, "low", only(json!({"name": "a", "image": "x", "envFrom": [{}]})), works("a")),
            (&known, "low", sleeper.clone(), Pool),
            (&none, "low", sleeper.clone(), Candidate(Lack::SleepsUnsigned)),
            (&none, "", sleeper, Ordinary(Lack::Sign)),
            (&none, "low", only(json!({"image": "batch"})), Ordinary(Lack::Sign)),
            (&none, "low", sidecar(Value::Null), works("side")),
            (&none, "low", sidecar(json!(["sleep", "inf"])), Pool),
            (&none, "low", json!({"initContainers": [{"image": "curl", "args": ["register"]}]}), Pool),
            (&none, "low", volume("emptyDir"), Pool),
            (&none, "low", volume("configMap"), Pool),
            (&none, "low", volume("csi"), Candidate(Lack::Storage("a CSI volume"))),
            (&none, "low", volume("nfs"), Candidate(Lack::Storage("a storage volume"))),
            (&known, "", volume("hostPath"), Candidate(Lack::Storage("a hostPath volume"))),
            (&none, "", volume("ephemeral"), Ordinary(Lack::Storage("a claim template"))),
            (&none, "low", json!({"hostNetwork": true}), Candidate(Lack::HostNetwork)),
            (&none, "low", json!({"nodeName": "n"}), Candidate(Lack::NodeName)),
        ] {
            assert_eq!(standing(labels, class, spec.clone()), expected, "{labels} {class} {spec}");
        }
    }
}
