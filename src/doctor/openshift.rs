//! OpenShift's Machines and its spot termination handler.

use super::cluster_autoscaler::crash;
use super::exam::{Exam, Fault, Verdict, applies_if, found};
use crate::autoscalers::openshift::{machine_matches, machine_of};
use crate::capacity::supply::NODE_ARRIVAL;
use crate::objects::{Kind, Machine, Pod, Selector};
use crate::snapshot::Scope;
use crate::text;

pub fn machine_stuck(exam: &Exam) -> Verdict {
    let machines = exam.snapshot.all::<Machine>()?;
    applies_if(!machines.is_empty())?;
    let set_of = |machine: &Machine| machine.metadata.controller().map(|set| set.name.clone());
    let own: Vec<&Machine> =
        exam.nodes()?.into_iter().filter_map(|node| machine_of(exam.snapshot, node)).collect();
    let is_ours = |machine: &&Machine| {
        exam.capacities.is_empty()
            || exam.capacities.iter().any(|capacity| machine_matches(capacity.pool.spec(), &machine.spec))
            || own.iter().any(|other| {
                std::ptr::eq(*other, *machine)
                    || (set_of(other).is_some() && set_of(other) == set_of(machine))
            })
    };
    found(machines.into_iter().filter(is_ours).filter_map(|machine| {
        let (metadata, status) = (&machine.metadata, &machine.status);
        let since = metadata.deletion_timestamp.unwrap_or(if status.last_updated.get().is_some() {
            status.last_updated
        } else {
            metadata.creation_timestamp
        });
        let problem = match status.phase.as_str() {
            "Running" => return None,
            "Failed" => format!("It has failed: {}", status.error_message),
            _ if !exam.snapshot.is_older(since, NODE_ARRIVAL) => return None,
            phase => format!(
                "It has been in phase {phase:?} for {}.",
                text::span(exam.snapshot.now().duration_since(since.get()?))
            ),
        };
        let describe = exam.kubectl([
            "describe",
            "machines.machine.openshift.io",
            &metadata.name,
            "-n",
            &metadata.namespace,
        ]);
        Some(Fault::with_advice(
            format!("Machine {}", metadata.path()),
            problem,
            format!("Fix the cause, then delete the Machine so that its set replaces it; see `{describe}`."),
        ))
    }))
}

pub fn termination_handler_down(exam: &Exam) -> Verdict {
    let handlers =
        Scope::within("openshift-machine-api").labelled(Selector::equals("k8s-app", "termination-handler"));
    let is_openshift = exam.snapshot.is_installed(Kind::Machine)?;
    applies_if(is_openshift)?;
    let pods = exam.snapshot.list::<Pod>(handlers)?;
    applies_if(!pods.is_empty())?;
    found(pods.iter().find_map(|pod| crash(exam, pod)).map(|crash| {
        let message = format!("Spot interruption notices are lost. This does not block scale-down. {crash}");
        Fault::with_advice(
            "DaemonSet openshift-machine-api/machine-api-termination-handler",
            message,
            "Fix what its log names, or update OpenShift.",
        )
    }))
}
