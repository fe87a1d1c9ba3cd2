//! Whether CPA runs, and sizes the pool sensibly.

use std::collections::BTreeSet;

use super::exam::{Exam, Fault, Skip, Verdict, applies_if, applies_to, found};
use super::finding::Severity;
use crate::autoscalers::cpa::Cpa;
use crate::autoscalers::cpa_params::{Linear, Params};
use crate::capacity::idle::Idle;
use crate::capacity::pending;
use crate::capacity::remedy::Fix;
use crate::capacity::warm_starts::Capacity;
use crate::objects::{ConfigMap, ContainerStatus, Kind, LAST_APPLIED, Node, ObjectRef, SignedDuration};
use crate::pool::Pool;
use crate::pool::record::{Pause, Record};
use crate::scheduling::authorization::get_service_account;
use crate::scheduling::matching::matching_nodes;
use crate::scheduling::{affinity, owner};
use crate::snapshot::{Access, AskAll, Inquiry, Known};
use crate::text;

const START_UP: SignedDuration = SignedDuration::from_mins(2);

fn for_each_cpa(pool: &Pool, check: impl Fn(&Cpa) -> Verdict) -> Verdict {
    applies_if(!pool.cpas.is_empty())?;
    Ok(pool.cpas.iter().map(check).collect::<Result<Vec<_>, _>>()?.into_iter().flatten().collect())
}

pub fn not_running(exam: &Exam, Capacity { pool, .. }: &Capacity) -> Verdict {
    for_each_cpa(pool, |cpa| {
        let (object, metadata) = (cpa.workload.reference(), cpa.workload.metadata);
        applies_if(!pool.is_paused() && metadata.label(Pause::KEY).is_none())?;
        if cpa.is_running() {
            return found([]);
        }
        if cpa.workload.replicas() == 0 {
            let fix =
                exam.kubectl(["scale", "deployment", &object.name, "-n", &object.namespace, "--replicas=1"]);
            return found([Fault::with_command(
                &object,
                "CPA has 0 replicas, so nothing resizes the pool.",
                fix,
            )]);
        }
        let pods = owner::pods_of(exam.snapshot, &cpa.workload)?;
        let failure =
            pods.iter().flat_map(|pod| &pod.status.container_statuses).find_map(ContainerStatus::failure);
        let is_starting = pods.iter().any(|pod| {
            pod.is_bound()
                && pod.is_active()
                && !exam.snapshot.is_older(pod.metadata.creation_timestamp, START_UP)
        });
        if failure.is_none() && is_starting {
            return found([]);
        }
        let unscheduled = pods
            .iter()
            .find(|pod| !pod.is_bound())
            .map(|pod| pending::explain(exam.snapshot, None, pod).to_string());
        let cause = failure
            .or(unscheduled)
            .or(cpa.workload.replica_failure().map(Into::into))
            .map(|cause| format!(": {cause}"));
        let logs = exam.kubectl(["logs", &format!("deployment/{}", object.name), "-n", &object.namespace]);
        found([Fault::with_advice(
            &object,
            format!("CPA has no ready pod{}.", cause.unwrap_or_default()),
            format!("Fix that cause; see `{logs}`."),
        )])
    })
}

pub fn rbac(exam: &Exam, Capacity { pool, .. }: &Capacity) -> Verdict {
    for_each_cpa(pool, |cpa| {
        let ((namespace, account), map) = (get_service_account(&cpa.workload), cpa.config_map());
        let mut needs = vec![
            (ObjectRef::new(Kind::Node, "", ""), "", vec!["list", "watch"]),
            (map.clone(), "", vec!["get"]),
        ];
        needs.extend(cpa.targets().into_iter().map(|target| (target, "scale", vec!["get", "update"])));
        if cpa.has_default_params() && exam.snapshot.get::<ConfigMap>(&map.namespace, &map.name)?.is_none() {
            needs.push((ObjectRef::new(Kind::ConfigMap, &map.namespace, ""), "", vec!["create"]));
        }

        let (mut lacking, mut commands) = (Vec::new(), Vec::new());
        let reviews: Vec<_> = (needs.iter())
            .map(|(object, subresource, verbs)| {
                let access = |verb| Access {
                    account: Some((namespace.clone(), account.clone())),
                    verb,
                    object: object.clone(),
                    subresource,
                };
                verbs
                    .iter()
                    .map(|verb| (access(*verb), exam.snapshot.inquire(Inquiry::Access(access(*verb)))))
                    .collect::<Vec<_>>()
            })
            .collect();
        for review in reviews {
            let denied = review
                .into_iter()
                .map(|(access, answer)| Known::Ok((answer? != true).then_some(access)))
                .ask_all()?;
            let denied: Vec<Access> = denied.into_iter().flatten().collect();
            commands.extend(grant(
                exam,
                &denied,
                &cpa.workload.metadata.name,
                &format!("--serviceaccount={namespace}:{account}"),
            ));
            lacking.extend(denied.iter().map(Access::to_string));
        }
        let message = format!(
            "ServiceAccount {namespace}/{account} cannot {}, so CPA cannot scale although its pod is Ready.",
            lacking.join(", ")
        );
        // Its command line must not choose what it is granted in another namespace.
        let fix = match cpa.is_local() {
            true => Fix::Command(commands.join(" && ")),
            false => Fix::Edit("Grant those that it should have, or correct its flags.".into()),
        };
        found((!lacking.is_empty()).then(|| Fault::with_fix(cpa.workload.reference(), message, fix)))
    })
}

/// The commands that grant exactly these verbs on their one object.
fn grant(exam: &Exam, denied: &[Access], cpa: &str, subject: &str) -> Option<String> {
    let Access { object, subresource, .. } = denied.first()?;
    let verbs: Vec<&str> = denied.iter().map(|access| access.verb).collect();
    let plural = object.kind.api().plural;
    let name = [cpa, &verbs.join("-"), plural, &object.name].join("-").trim_end_matches('-').to_owned();
    let (role, place) = if object.namespace.is_empty() {
        ("clusterrole", None)
    } else {
        ("role", Some(format!("--namespace={}", object.namespace)))
    };
    let resource = if subresource.is_empty() {
        format!("--resource={plural}")
    } else {
        format!("--resource={plural}.apps/{subresource}")
    };
    let only = (!object.name.is_empty()).then(|| format!("--resource-name={}", object.name));

    let create = exam.kubectl(
        ["create", role, &name, &format!("--verb={}", verbs.join(",")), &resource]
            .into_iter()
            .chain(only.as_deref())
            .chain(place.as_deref()),
    );
    let bind = exam.kubectl(
        ["create", &format!("{role}binding"), &name, &format!("--{role}={name}"), subject]
            .into_iter()
            .chain(place.as_deref()),
    );
    Some(format!("{create} && {bind}"))
}

pub fn config(exam: &Exam, Capacity { pool, .. }: &Capacity) -> Verdict {
    for_each_cpa(pool, |cpa| {
        let edit = |object: &ObjectRef| {
            exam.kubectl(["edit", &object.kind.name().to_lowercase(), &object.name, "-n", &object.namespace])
        };
        if let Some(fault) = cpa.flag_fault() {
            return found([Fault::with_command(
                cpa.workload.reference(),
                format!("CPA rejects its flags: {fault}."),
                edit(&cpa.workload.reference()),
            )]);
        }
        let map = cpa.config_map();
        let linear = match cpa.params(exam.snapshot)? {
            Err(fault) => {
                return found([Fault::with_command(
                    &map,
                    format!("CPA leaves the replicas as they are, because {fault}."),
                    edit(&map),
                )]);
            }
            Ok(Params::Linear(linear)) => linear,
            Ok(Params::Ladder(_)) => return found([]),
        };
        let set_max = |max: i64| exam.warmpool(["set", &pool.path(), "--max", &max.to_string()]);
        let surprises = [
            (
                linear.min == Some(0),
                "min: 0 means 1, so the pool never reaches 0. Use pause for that.",
                exam.warmpool(["scale", &pool.path(), "--replicas", "1"]),
            ),
            (
                linear.max == Some(0),
                "max: 0 means no cap, so the pool can grow without end.",
                set_max(linear.least().max(5)),
            ),
            (
                linear.max == Some(1) && linear.prevent_single_point_failure,
                "preventSinglePointFailure overrides max: 1, and gives 2.",
                set_max(2),
            ),
        ];
        found(
            surprises.into_iter().filter(|(applies, ..)| *applies).map(|(_, message, fix)| {
                Fault::with_command(&map, message, fix).only(Severity::Warning, true)
            }),
        )
    })
}

/// Its formula, where that is valid and not a constant.
fn formula(exam: &Exam, cpa: &Cpa) -> Result<Params, Skip> {
    applies_to(
        cpa.params(exam.snapshot)?
            .ok()
            .filter(|params| cpa.flag_fault().is_none() && params.ceiling() != Some(params.floor())),
    )
}

pub fn wrong_nodes(exam: &Exam, Capacity { pool, .. }: &Capacity) -> Verdict {
    for_each_cpa(pool, |cpa| {
        let counted = cpa.nodes(exam.snapshot);
        formula(exam, cpa)?;
        let counted: BTreeSet<&str> = counted?.into_iter().map(Node::name).collect();
        let mut own = BTreeSet::new();
        for target in cpa.targets().iter().filter_map(|target| exam.view.pools.get(target)) {
            own.extend(matching_nodes(exam.snapshot, target.spec())?.into_keys());
        }
        let differences = [("also counts", &counted - &own), ("misses", &own - &counted)];
        let parts = differences.iter().filter(|(_, nodes)| !nodes.is_empty());
        let parts: Vec<String> = parts
            .map(|(verb, nodes)| format!("{verb} {}", text::some_of(&Vec::from_iter(nodes.iter().copied()))))
            .collect();
        let selector = cpa.node_selector().map_or(String::new(), String::from);
        let advice = match affinity::label_selectors(pool.spec()).as_slice() {
            [own] => format!("Set --nodelabels={own} on CPA."),
            _ => "Set --nodelabels on CPA to a label that exactly the pool's nodes have.".into(),
        };
        let message = format!(
            "With --nodelabels={selector}, CPA {}, so the pool's size follows the wrong nodes.",
            parts.join(" and ")
        );
        found((!parts.is_empty()).then(|| Fault::with_advice(cpa.workload.reference(), message, advice)))
    })
}

pub fn never_shrinks<'a>(exam: &Exam<'a>, capacity: &Capacity<'a>) -> Verdict {
    let pool = capacity.pool;
    for_each_cpa(pool, |cpa| {
        let idle = Idle::of(exam.view, pool, cpa);
        let (params, idle) = (formula(exam, cpa)?, applies_to(idle?)?);
        let Some(message) = idle.excess(&params).map(|excess| excess + ".") else { return found([]) };
        let Params::Linear(linear) = &params else {
            return found([Fault::with_advice(
                cpa.config_map(),
                message,
                "Raise the thresholds, so that no rung asks for as many nodes as it takes to reach it.",
            )]);
        };
        let works = |ratio: &i32| {
            let trial = Params::Linear(Linear {
                nodes_per_replica: (*ratio).into(),
                cores_per_replica: 0.0,
                ..linear.clone()
            });
            idle.excess(&trial).is_none()
        };
        found([match (2..=64).find(works) {
            Some(ratio) => Fault::with_command(
                cpa.config_map(),
                message,
                exam.warmpool(["set", &pool.path(), "--nodes-per-replica", &ratio.to_string()]),
            ),
            None => Fault::with_advice(
                cpa.config_map(),
                message,
                "Turn preventSinglePointFailure off, and count only the pool's nodes.",
            ),
        }])
    })
}

pub fn replicas_contested<'a>(exam: &Exam<'a>, Capacity { pool, .. }: &Capacity<'a>) -> Verdict {
    let mut setters: Vec<String> = pool.cpas.iter().map(|cpa| format!("CPA {}", cpa.path())).collect();
    let autoscalers = pool.horizontal_autoscalers(exam.snapshot)?;
    setters.extend(
        autoscalers.iter().map(|autoscaler| format!("HorizontalPodAutoscaler {}", autoscaler.metadata.name)),
    );
    if let Some(manager) = pool.workload.metadata.manager().filter(|it| it.is_gitops() && !setters.is_empty())
    {
        // The last applied manifest is the only sure sign that the source leaves the count out.
        let live = exam.snapshot.inquire(Inquiry::Whole(pool.workload.reference()))?;
        let applied = live["metadata"]["annotations"][LAST_APPLIED]
            .as_str()
            .and_then(|text| text.parse::<serde_json::Value>().ok());
        let mut managers = live["metadata"]["managedFields"]
            .as_array()
            .into_iter()
            .flatten()
            .filter(|entry| entry["operation"] == "Apply")
            .peekable();
        let sets_count = match applied {
            Some(applied) => !applied["spec"]["replicas"].is_null(),
            None => {
                managers.peek().is_none()
                    || managers.any(|entry| !entry["fieldsV1"]["f:spec"]["f:replicas"].is_null())
            }
        };
        setters.extend(sets_count.then(|| manager.to_string()));
    }
    let message = format!("Its replicas are set by {}, which undo each other.", setters.join(" and by "));
    found((setters.len() > 1).then(|| {
        Fault::with_advice(
            pool.workload.reference(),
            message,
            "Keep one of them. Under GitOps, leave spec.replicas out of the manifest.",
        )
    }))
}
