//! The Job of a boost.

use anyhow::Result;
use serde_json::{Map, Value, json};

use crate::autoscalers::cluster_autoscaler::SAFE_TO_EVICT;
use crate::autoscalers::karpenter::DO_NOT_DISRUPT;
use crate::capacity::served;
use crate::capacity::start::Start;
use crate::change::containers::{self, PAUSE_IMAGE};
use crate::change::placement;
use crate::change::plan::Edit;
use crate::objects::{
    Errand, HOSTNAME_LABEL, Image, NodeSelectorTerm, ObjectRef, PodSpec, Resources, Selector, Timestamp,
    ZONE_LABEL,
};
use crate::pool::boost::{Boost, Terms};
use crate::pool::record::Record;
use crate::scheduling::affinity;
use crate::snapshot::Snapshot;
use serde::Deserialize;

const TIME_TO_LIVE: u32 = 60;
/// Longer than any boost. The pool's own sleep may be short, since its pods are restarted.
const SLEEP_SECONDS: &str = "2000000";
/// What its pods take from the pool's as it is.
const SHARED: [&str; 8] = [
    "priorityClassName",
    "nodeSelector",
    "tolerations",
    "imagePullSecrets",
    "serviceAccountName",
    "securityContext",
    "schedulerName",
    "runtimeClassName",
];

/// `model` is the spec of the pool's placeholders, with every field.
pub fn manifest(
    snapshot: &Snapshot,
    job: &ObjectRef,
    terms: &Terms,
    model: &Value,
    starts: &[Start],
) -> Result<Value> {
    let siblings = json!({Terms::KEY: job.name});
    let together = json!({"labelSelector": {"matchLabels": siblings}, "topologyKey": HOSTNAME_LABEL});
    let mut pod = json!({
        "restartPolicy": "Never",
        "terminationGracePeriodSeconds": 0,
        "automountServiceAccountToken": false,
        "affinity": {
            "nodeAffinity": node_affinity(&PodSpec::deserialize(model)?, terms, starts),
            "podAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 100, "podAffinityTerm": together}]},
        },
        "initContainers": pullers(snapshot, model, starts),
        "containers": [holder(snapshot, model, &served::room_for_any(starts))],
    });
    SHARED.iter().for_each(|field| pod[field] = model[field].clone());
    // An eviction would use a placeholder up, just as a user does.
    let shields = json!({DO_NOT_DISRUPT: "true", SAFE_TO_EVICT: "false"});
    Ok(containers::tidy(json!({
        "apiVersion": job.kind.api_version(),
        "kind": job.kind,
        "metadata": {
            "namespace": job.namespace,
            "name": job.name,
            "labels": {Terms::KEY: terms.label()},
            "annotations": {Terms::KEY: terms.annotation()},
        },
        "spec": {
            "completionMode": "Indexed",
            "completions": terms.starts,
            "parallelism": terms.starts,
            "backoffLimitPerIndex": 0,
            "suspend": terms.from.map(|_| true),
            "activeDeadlineSeconds": deadline(terms, snapshot.now()),
            "ttlSecondsAfterFinished": TIME_TO_LIVE,
            "template": {"metadata": {"labels": siblings, "annotations": shields}, "spec": pod},
        },
    })))
}

/// In seconds, for a Job that starts at `start` unless the terms say later.
pub fn deadline(terms: &Terms, start: Timestamp) -> i64 {
    terms.until.duration_since(terms.from.unwrap_or(start)).as_secs().max(1)
}

/// What gives an existing Job these times.
pub fn edits(boost: &Boost, terms: &Terms, now: Timestamp) -> Vec<Edit> {
    let Some(job) = boost.job.as_job() else { return Vec::new() };
    let began = job.status.start_time.get().or(job.metadata.creation_timestamp.get());
    let start = began.filter(|_| !job.spec.suspend).unwrap_or(now);
    let is_let_go = boost.terms.from.is_some() && terms.from.is_none();
    let mut edits = Edit::record(&job.metadata, Some(terms));
    edits.push(Edit::new(
        &["spec", "activeDeadlineSeconds"],
        job.spec.active_deadline_seconds,
        deadline(terms, start),
    ));
    edits.push(Edit::new(&["spec", "suspend"], job.spec.suspend, job.spec.suspend && !is_let_go));
    edits
}

/// The pool's nodes, as far as they are in the zone, and suit the start if there is only one.
fn node_affinity(pool: &PodSpec, terms: &Terms, starts: &[Start]) -> Value {
    let of_labels = |selector: &Selector| NodeSelectorTerm {
        match_expressions: selector.requirements().to_vec(),
        match_fields: Vec::new(),
    };
    let mut rules =
        Vec::from_iter(pool.affinity.node_affinity.required.clone().map(|it| it.node_selector_terms));
    rules.extend(terms.zone.iter().map(|zone| vec![of_labels(&Selector::equals(ZONE_LABEL, zone))]));
    if let [start] = starts
        && start.source.is_some()
    {
        let own = affinity::label_selectors(&start.spec);
        rules.extend(
            own.iter().all(|it| !it.requirements().is_empty()).then(|| own.iter().map(of_labels).collect()),
        );
        rules.extend(start.volumes.iter().map(|reach| reach.required.node_selector_terms.clone()));
    }
    let both = |(one, other): (&NodeSelectorTerm, &NodeSelectorTerm)| NodeSelectorTerm {
        match_expressions: [&one.match_expressions[..], &other.match_expressions].concat(),
        match_fields: [&one.match_fields[..], &other.match_fields].concat(),
    };
    let all = rules.into_iter().reduce(|terms, more| {
        terms.iter().flat_map(|one| more.iter().map(move |other| both((one, other)))).collect()
    });
    json!(all.map(|terms| json!({placement::REQUIRED: {"nodeSelectorTerms": terms}})))
}

/// Without whatever needs the pool's volumes or environment.
fn bare(container: &Value) -> Value {
    let fields = ["name", "image", "command", "args", "imagePullPolicy", "securityContext", "resources"];
    Map::from_iter(fields.map(|field| (field.to_owned(), container[field].clone()))).into()
}

/// The pool's own, whose commands are known to end well, and one for each further image of the starts.
fn pullers(snapshot: &Snapshot, model: &Value, starts: &[Start]) -> Vec<Value> {
    let own = model["initContainers"].as_array().into_iter().flatten();
    let mut all: Vec<Value> = own.filter(|it| containers::is_prepull(it)).map(bare).collect();
    let resources = all.first().map(|it| it["resources"].clone());
    let of_starts = starts.iter().filter(|it| it.source.is_some());
    for image in of_starts
        .flat_map(|start| start.images.iter().filter(|it| start.unresolved_image.as_ref() != Some(it)))
    {
        if all.iter().all(|it| Image::new(it["image"].as_str().unwrap_or_default()) != Image::new(image)) {
            let mut puller = containers::puller(snapshot, "", image);
            // A quota may insist on requests.
            puller["resources"] = json!(resources);
            all.push(puller);
        }
    }
    all.iter_mut().zip(1..).for_each(|(puller, number)| puller["name"] = format!("pull-{number}").into());
    all
}

/// Of the pool's own image if that only idles, since the cluster may reach no other registry.
fn holder(snapshot: &Snapshot, model: &Value, size: &Resources) -> Value {
    let all = model["containers"].as_array().map_or(&[][..], Vec::as_slice);
    let is_pause = |it: &&Value| Image::new(it["image"].as_str().unwrap_or_default()).is_pause();
    let own = all.iter().find(is_pause).or(all.first()).unwrap_or(&Value::Null);
    let mut holder = bare(own);
    match containers::errand_of(own) {
        _ if is_pause(&own) => {}
        Errand::Sleep => (holder["command"], holder["args"]) = (json!(["sleep", SLEEP_SECONDS]), Value::Null),
        Errand::Unstated if all.len() == 1 && own["env"].is_null() && own["volumeMounts"].is_null() => {}
        _ => holder = containers::container(snapshot, "", PAUSE_IMAGE),
    }
    (holder["name"], holder["resources"]) = ("hold".into(), containers::resources(size));
    // A quota may insist on limits.
    for name in ["cpu", "memory"]
        .into_iter()
        .filter(|it| size.get(it) > 0 && !own["resources"]["limits"][it].is_null())
    {
        holder["resources"]["limits"][name] = holder["resources"]["requests"][name].clone();
    }
    holder
}
