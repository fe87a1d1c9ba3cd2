//! Removes pools, and what only they use.
//!
//! Each object is found through one that is deleted after it, so a rerun finds whatever is left.

mod contents;
mod deletion;
pub mod namespace;
mod parts;

use anyhow::{Context, Result, bail};

use super::choice::{Choice, paths, plan_without_failing_pools};
use super::conclusion::Conclusion;
use super::goal::Goal;
use super::plan::{Edit, Plan};
use super::{aftermath, boost, containers, pause, unpause, writers};
use crate::autoscalers::cpa::Cpa;
use crate::objects::{Kind, Manager, Metadata, ObjectRef, Workload, labels};
use crate::pool::boost::{is_job_of, list_jobs};
use crate::pool::discovery::Pools;
use crate::pool::record::{Record, Removal};
use crate::pool::{Pool, validation};
use crate::snapshot::{Gap, Inquiry, PastGap, Snapshot, Subject};
use crate::text::{self, Lines};

pub fn plan(snapshot: &Snapshot, choice: &Choice, wait: bool) -> Result<Plan> {
    let view = choice.view(snapshot)?;
    let pools = &view.pools;
    let chosen = match choice.among(pools, |_| false) {
        Err(error) if is_gone(pools, choice) => return Ok(plan_for_missing_pool(pools, &error)),
        chosen => chosen?,
    };
    let mut plan = plan_without_failing_pools(&chosen, |chosen| plan_pools(snapshot, choice, chosen, wait))?;
    choice.name_the_rest(&mut plan, pools, &chosen);
    Ok(plan)
}

/// Returns a plan with no step, which names the boosts and ConfigMaps that deleted pools have left.
fn plan_for_missing_pool(pools: &Pools, error: &anyhow::Error) -> Plan {
    let orphans = pools.snapshot.aside(|| validation::list_orphans(pools));
    let lead =
        if orphans.is_empty() { "There is nothing to remove: " } else { "There is no pool to remove: " };
    let orphans = orphans.iter().map(|orphan| Lines::new(format!("{orphan}:")).with_command(&orphan.fix));
    let outcome =
        [Lines::of(error).after(lead)].into_iter().chain(orphans).map(Conclusion::LeftAlone).collect();
    Plan { outcome, ..Plan::default() }
}

fn plan_pools(snapshot: &Snapshot, choice: &Choice, chosen: &[&Pool], wait: bool) -> Result<Plan> {
    // A view of its own, since a view borrows its pools for its whole lifetime and `own` is local.
    let view = &choice.view(snapshot)?;
    let pools = &view.pools;
    let mut plan = Plan::new(format!("Uninstall {}", paths(chosen)));
    let is_shared = |cpa: &Cpa| {
        let stays = |target| pools.get(target).is_some_and(|pool| !chosen.contains(&pool));
        !pools.foreign_targets(cpa).is_empty() || cpa.targets().iter().any(stays)
    };
    // The pools as they are once the shared CPAs have let go of them.
    let own: Vec<Pool> = (chosen.iter())
        .map(|pool| {
            let cpas = pool.cpas.iter().filter(|cpa| !is_shared(cpa)).cloned();
            Pool { cpas: cpas.collect(), ..Pool::clone(pool) }
        })
        .collect();
    let own: Vec<&Pool> = own.iter().collect();
    let workloads = own.iter().flat_map(|pool| pool.workloads());
    workloads
        .map(|it| refuse_if_not_ours_to_delete(snapshot, it))
        .collect::<Vec<_>>()
        .into_iter()
        .collect::<Result<()>>()?;
    chosen.iter().flat_map(|pool| &pool.cpas).try_for_each(pause::refuse_company)?;

    for Pool { workload, .. } in
        chosen.iter().filter(|pool| pool.workload.metadata.label(Removal::KEY).is_none())
    {
        plan.patch(workload.kind, workload.metadata, Edit::record(workload.metadata, Some(&Removal {})));
    }
    for (cpa, _) in pause::cpas_of(chosen).into_iter().filter(|(cpa, _)| is_shared(cpa)) {
        leave_shared_cpa(&mut plan, pools, chosen, cpa)?;
    }
    pause::add_steps(&mut plan, pools, &own, &pause::Motive::Removal)?;
    let list_boosts = |pool: &&Pool| {
        let jobs =
            snapshot.aside_if(Gap::is_forbidden, || list_jobs(snapshot, pool.namespace())).known_part();
        Vec::from_iter(jobs.into_iter().filter(|job| is_job_of(job, &pool.workload.metadata.name)))
    };
    let boosts = Vec::from_iter(own.iter().flat_map(list_boosts));
    boost::cancel::add_steps(&mut plan, view, &boosts);
    aftermath::foresee(&mut plan, view, &own, &[]);

    // What cannot be shown to be unused stays. One broken API must not keep a pool from going.
    let is_lasting =
        |gap: &Gap| gap.is_forbidden() || matches!(*gap.subject, Subject::Inquiry(Inquiry::Contents(_)));
    snapshot.aside_if(is_lasting, || delete_with_parts(&mut plan, pools, &own, &boosts))?;
    writers::name_all(&mut plan, snapshot, chosen);

    if wait && !plan.freed_nodes.is_empty() {
        plan.wait(Goal::Released(plan.freed_nodes.clone()));
    }
    plan.outcome.extend((!chosen.is_empty()).then(|| Conclusion::Removed { pools: paths(chosen) }));
    Ok(plan)
}

fn delete_with_parts(plan: &mut Plan, pools: &Pools, own: &[&Pool], boosts: &[Workload]) -> Result<()> {
    let mut going: Vec<ObjectRef> = parts::find(plan, pools, own, boosts)?.into_iter().collect();
    going.sort_by_key(deletion::turn_of);
    going.extend(own.iter().map(|pool| pool.workload.reference()));
    let namespaces = namespace::removable(plan, pools.snapshot, &going);
    going.extend(namespaces.iter().map(|name| ObjectRef::new(Kind::Namespace, "", name)));
    let is_swept = |object: &ObjectRef| pools.get(object).is_some() && namespaces.contains(&object.namespace);
    deletion::add_steps(plan, pools.snapshot, &going, is_swept)
}

/// A finished uninstall leaves no trace, so a name that nothing has counts as removed.
fn is_gone(pools: &Pools, choice: &Choice) -> bool {
    let is_named = |it: &Workload| {
        ["", &it.metadata.namespace].contains(&pools.selected_namespace())
            && choice.name.as_ref().is_some_and(|name| name.name == it.metadata.name)
    };
    let is_no_pool =
        |it: &Workload| is_named(it) && pools.get(&it.reference()).is_none_or(|pool| pool.doubt.is_some());
    pools.snapshot.aside(|| pools.all_selected()).is_ok()
        && pools
            .select(choice.name.as_ref())
            .map_or(!pools.workloads.iter().any(is_no_pool), |all| all.is_empty())
}

fn refuse_if_not_ours_to_delete(snapshot: &Snapshot, workload: &Workload) -> Result<()> {
    let reference = workload.reference();
    if workload.claim_retention().is_some_and(|retention| retention.when_deleted == "Delete") {
        bail!(
            "deleting {reference} would delete its claims; set its persistentVolumeClaimRetentionPolicy.whenDeleted to Retain first"
        );
    }
    let metadata = Metadata::of_whole(snapshot.inquire(Inquiry::Whole(reference.clone()))?);
    let Some(Manager::Helm(release)) = metadata.helm() else { return Ok(()) };
    let refusal = Lines::new(format!(
        "{reference} belongs to a Helm release, which would bring it back. Turn it off in the release's values and run \
         `helm upgrade`, or, if the release holds nothing else:"
    ));
    // An annotation cannot name a release of another namespace for us to suggest.
    let is_local =
        metadata.annotation("meta.helm.sh/release-namespace").is_none_or(|name| name == metadata.namespace);
    let arguments = match release.as_deref().filter(|name| is_local && labels::is_dns_subdomain(name)) {
        Some(name) => [name, "-n", &metadata.namespace],
        None => ["RELEASE", "-n", "NAMESPACE"],
    };
    let refusal = refusal.with_command(&text::command(["helm", "uninstall"].into_iter().chain(arguments)));
    let jobs = snapshot.aside(|| list_jobs(snapshot, &metadata.namespace)).known_part();
    let boosts = Vec::from_iter(
        jobs.iter().filter(|job| is_job_of(job, &metadata.name)).map(|job| job.metadata.name.as_str()),
    );
    bail!(match boosts.is_empty() {
        true => refusal,
        false => refusal
            .and(format!("Helm leaves its boosts ({}). To end them:", boosts.join(", ")))
            .with_command(&snapshot.warmpool(["boost", &metadata.path(), "--cancel"])),
    })
}

/// CPA gives up at the first target that is missing, so ours must come off its list.
fn leave_shared_cpa(plan: &mut Plan, pools: &Pools, chosen: &[&Pool], cpa: &Cpa) -> Result<()> {
    let (snapshot, reference) = (pools.snapshot, cpa.workload.reference());
    let leaving: Vec<&Pool> =
        chosen.iter().copied().filter(|it| cpa.targets().contains(&it.workload.reference())).collect();
    let is_leaving = |target: &String| {
        leaving.iter().any(|it| *target == format!("deployment/{}", it.workload.metadata.name))
    };
    let staying: Vec<String> = cpa.target_names().into_iter().filter(|target| !is_leaving(target)).collect();
    if cpa.workload.has_paused_rollouts() {
        bail!(
            "the rollouts of CPA {} are paused, so it would keep the pool as a target; run `kubectl rollout resume` on it first",
            cpa.path()
        );
    }
    let old = &snapshot.inquire(Inquiry::Whole(reference.clone()))?["spec"]["template"]["spec"]["containers"];
    let new = containers::with_flag(old, "--target", &staying.join(",")).with_context(|| {
        format!("CPA {} also scales {}; take the pool off its --target first", cpa.path(), staying.join(", "))
    })?;
    unpause::release_cpa(plan, pools, cpa, &leaving.iter().map(|pool| pool.path()).collect::<Vec<_>>())?;
    plan.patch(
        reference.kind,
        cpa.workload.metadata,
        [Edit::new(&["spec", "template", "spec", "containers"], old.clone(), new)],
    );
    plan.wait(Goal::RolledOut { workload: reference.clone(), ready: 0 });
    plan.notes.push(format!("Keeps {reference}: it also scales {}.", staying.join(", ")));
    Ok(())
}
