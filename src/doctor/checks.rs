//! The list of checks. `docs/checks.md` is tested against it.

use serde::Serialize;

use super::exam::{Exam, Verdict};
use super::finding::Severity::{self, Error, Info, Warning};
use super::{
    cluster_autoscaler, cpa, governance, hyperpod, images, karpenter, manifests, nodes, openshift,
    placeholders, priority, records, resizing, timed, users, warmth,
};
use crate::capacity::warm_starts::Capacity;

#[derive(Serialize)]
pub struct Check {
    pub id: &'static str,
    /// The worst that it can report.
    pub severity: Severity,
    /// When it fires.
    pub summary: &'static str,
    #[serde(skip)]
    pub blocks_install: bool,
    #[serde(skip)]
    subject: Subject,
}

enum Subject {
    EachPool(for<'a> fn(&Exam<'a>, &Capacity<'a>) -> Verdict),
    Cluster(fn(&Exam) -> Verdict),
}

use Subject::{Cluster, EachPool};

impl Check {
    const fn blocking_install(self) -> Self {
        Self { blocks_install: true, ..self }
    }

    pub fn run(&self, exam: &Exam) -> Vec<Verdict> {
        match self.subject {
            EachPool(check) => exam.capacities.iter().map(|capacity| check(exam, capacity)).collect(),
            Cluster(check) => vec![check(exam)],
        }
    }
}

const fn check(id: &'static str, severity: Severity, subject: Subject, summary: &'static str) -> Check {
    Check { id, severity, summary, blocks_install: false, subject }
}

#[rustfmt::skip]
pub const CHECKS: &[Check] = &[
    check("no-warm-starts", Error, EachPool(warmth::no_warm_starts),
        "An unpaused pool has no warm start, and none is on the way"),
    check("start-may-be-cold", Warning, EachPool(warmth::start_may_be_cold),
        "A cold node can win the next start (info while it is only warming)"),
    check("placeholder-too-small", Warning, EachPool(placeholders::too_small),
        "A running placeholder does not guarantee room for a start"),
    check("placeholder-reserves-nothing", Warning, EachPool(placeholders::reserves_nothing), "It requests next to nothing, and has no rule that gives it a node of its own"),
    check("placeholder-too-large", Error, EachPool(placeholders::too_large),
        "It fits on no pool node beside the DaemonSets"),
    check("placeholder-taint", Error, EachPool(placeholders::taint),
        "It is Pending on taints that will not go away"),
    check("placeholder-affinity", Error, EachPool(placeholders::affinity),
        "No node and no NodePool can match it"),
    check("placeholder-pending", Warning, EachPool(placeholders::no_node_coming), "It has been Pending for 20 minutes, and no node is on its way"),
    check("placeholder-stranded", Warning, EachPool(placeholders::stranded), "It sits on a node that takes no start, such as a cordoned one"),
    check("placeholder-not-created", Error, EachPool(placeholders::not_created),
        "A quota or admission refuses its pods"),
    check("placeholder-slow-exit", Info, EachPool(placeholders::slow_exit),
        "A grace period or a disruption budget can delay its removal"),
    check("scheduler-down", Error, EachPool(users::scheduler_down), "The placeholders' scheduler has never looked at them"),
    check("scheduler-mismatch", Warning, EachPool(users::scheduler_mismatch), "Placeholders and users have different schedulers"),
    check("user-held-up", Warning, EachPool(users::held_up), "A user's pod is refused or waits for a cause that will not pass, or has waited 20 minutes"),
    check("pool-floor", Info, EachPool(warmth::floor),
        "The floor is 1, so nothing is warm while a replacement pulls"),
    check("pool-paused", Info, EachPool(warmth::paused),
        "The pool is paused by hand"),
    check("schedule-not-followed", Error, EachPool(timed::not_followed), "For 3 minutes the pool has not been as its schedule says, or is still paused after its --until; or its schedule is removed and its size is not restored"),
    check("agent-absent", Info, EachPool(timed::agent_absent), "Something is set for a time, and no agent has been seen"),
    check("agent-blocked", Warning, EachPool(timed::check_agent_blocked), "The agent lacks a permission for what is set for a time, or is too old for it"),
    check("boost-not-warm", Error, EachPool(timed::boost_not_warm), "A boost did not start or end on time, or its placeholders fail or get no node"),
    check("change-unfinished", Error, EachPool(warmth::change_unfinished),
        "A change was interrupted"),
    check("record-invalid", Error, Cluster(records::check_record_invalid), "A pool's record or ConfigMap cannot be parsed, is from a newer version or is past a limit"),
    check("object-orphaned", Error, Cluster(records::check_object_orphaned), "A boost or a pool's ConfigMap has no pool (a warning unless it is invalid too)"),
    check("ownership-left", Warning, EachPool(warmth::ownership_left),
        "This plugin still owns fields of an object that Helm or a GitOps tool applies"),
    check("zone-uncovered", Warning, Cluster(super::zones::uncovered), "Users' volumes are bound to a zone with no warm node"),

    check("priority-class-missing", Error, EachPool(priority::class_missing),
        "The placeholder's class does not exist"),
    check("priority-not-lower", Error, EachPool(priority::not_lower),
        "Placeholders are not below the pods that they serve"),
    check("priority-cannot-preempt", Error, EachPool(priority::cannot_preempt),
        "The pods served have preemptionPolicy: Never"),
    check("priority-global-default", Error, EachPool(priority::global_default),
        "The placeholder's class is the global default"),
    check("priority-stale", Warning, EachPool(priority::stale),
        "Placeholders carry another value than their class"),
    check("priority-below-cutoff", Error, EachPool(priority::below_cutoff),
        "The priority is so low that the node autoscaler ignores placeholders (a warning if its cutoff is assumed)"),

    check("image-pull-failed", Error, EachPool(images::pull_failed),
        "A pre-pull cannot get its image, or its init container fails"),
    check("image-puller-down", Error, EachPool(images::puller_down), "The pool's image puller has Pending or refused pods"),
    check("image-pull-slow", Info, EachPool(images::pull_slow),
        "A pre-pull is still running"),
    check("image-evicted", Warning, EachPool(images::evicted),
        "A node has removed an image that was pre-pulled"),
    check("image-not-prepulled", Warning, EachPool(images::not_prepulled),
        "Nothing pre-pulls an image of a WorkspaceTemplate or Workspace that runs on the pool"),
    check("image-not-coming", Warning, EachPool(images::not_coming), "A pool node with room lacks a pre-pulled image, and nothing will pull it there"),
    check("node-disk-pressure", Warning, Cluster(nodes::disk_pressure),
        "A pool node has DiskPressure"),
    check("node-label-mismatch", Warning, Cluster(nodes::label_mismatch),
        "A running pod no longer matches its node, and fails at the next kubelet restart"),

    check("cpa-not-running", Error, EachPool(cpa::not_running),
        "CPA has no ready pod, and no pause stopped it"),
    check("cpa-rbac", Error, EachPool(cpa::rbac),
        "CPA's ServiceAccount lacks a permission that it uses"),
    check("cpa-ignored", Info, EachPool(records::check_cpa_ignored), "A CPA of another namespace names the pool, and is not shown to be allowed to scale it"),
    check("cpa-config", Error, EachPool(cpa::config),
        "CPA rejects its flags or ConfigMap (a warning for values that surprise)"),
    check("cpa-wrong-nodes", Warning, EachPool(cpa::wrong_nodes),
        "CPA counts other nodes than the pool's"),
    check("cpa-never-shrinks", Warning, EachPool(cpa::never_shrinks),
        "CPA counts the placeholders' own nodes, and so settles above its floor"),
    check("replicas-contested", Warning, EachPool(cpa::replicas_contested),
        "An HPA, a second CPA or GitOps also sets the replicas"),

    check("nodepool-not-ready", Error, Cluster(karpenter::nodepool_not_ready),
        "A NodePool is not Ready").blocking_install(),
    check("nodeclass-not-ready", Error, Cluster(karpenter::nodeclass_not_ready),
        "Its NodeClass is missing or not Ready").blocking_install(),
    check("nodepool-limits", Error, EachPool(karpenter::limits),
        "Another node would not fit in the NodePool's limits (a warning while nothing is Pending)"),
    check("nodepool-consolidation", Warning, EachPool(karpenter::consolidation),
        "Karpenter may pack the placeholders together, and remove warm nodes"),
    check("node-loop", Error, EachPool(karpenter::node_loop), "Karpenter makes node after node that a Pending placeholder cannot use"),
    check("placeholder-blocks-expiry", Warning, EachPool(karpenter::blocks_expiry), "Its do-not-disrupt will hold an expired node for good"),
    check("nodeclaim-stuck", Error, Cluster(karpenter::nodeclaim_stuck),
        "A NodeClaim is not launched, registered or initialised in time, or capacity has run out"),
    check("node-held-by-placeholder", Error, EachPool(karpenter::node_held),
        "An expired or deleted node waits for good on a do-not-disrupt placeholder"),
    check("hyperpod-autoscaling", Error, Cluster(hyperpod::autoscaling),
        "Autoscaling is not InService, or provisioning is not Continuous"),
    check("hyperpod-deep-health-checks", Error, Cluster(hyperpod::deep_health_checks),
        "An instance group of the NodeClass has deep health checks on"),
    check("hyperpod-foreign-nodes", Warning, Cluster(hyperpod::foreign_nodes),
        "Such a group has nodes that Karpenter did not make, and will remove"),
    check("hyperpod-spot", Warning, Cluster(hyperpod::spot),
        "The NodePool asks for spot, and its groups offer none"),
    check("governance-namespace", Error, EachPool(governance::namespace),
        "The pool's namespace is under Task Governance"),
    check("governance-queue-label", Error, Cluster(governance::queue_label),
        "A Workspace in a governed namespace lacks its queue label, or names a missing queue or priority"),

    check("autoscaler-down", Error, Cluster(cluster_autoscaler::down),
        "Cluster Autoscaler crash-loops, or its status has gone stale").blocking_install(),
    check("autoscaler-unknown-instance-type", Error, Cluster(cluster_autoscaler::unknown_instance_type),
        "Its log says that a group uses an unknown instance type"),
    check("autoscaler-cannot-scale", Error, EachPool(cluster_autoscaler::cannot_scale),
        "The group is in backoff, unhealthy or at its maximum (a warning while nothing waits), or a placeholder triggered no scale-up"),
    check("node-not-released", Warning, EachPool(nodes::not_released),
        "An empty node has outlived the autoscaler's delay"),
    check("machine-stuck", Error, Cluster(openshift::machine_stuck),
        "An OpenShift Machine of the pool has failed, or is long in one phase"),
    check("termination-handler-down", Warning, Cluster(openshift::termination_handler_down),
        "The spot termination handler crash-loops"),

    check("vpa-shrinks-placeholder", Error, EachPool(resizing::vpa_shrinks),
        "A VPA may shrink the placeholder, or already has"),
    check("resize-pending", Warning, Cluster(resizing::resize_pending),
        "A pod on a pool node has a Deferred or Infeasible resize"),

    check("manifest-rejected", Error, Cluster(manifests::rejected),
        "A strict server dry-run refuses a manifest given with -f"),
    check("manifest-idle-detection", Error, Cluster(manifests::idle_detection),
        "A manifest enables idle shutdown without detection.httpGet"),
    check("manifest-immutable-priority", Error, Cluster(manifests::immutable_priority),
        "A manifest changes a live class's value or preemption policy"),
];
