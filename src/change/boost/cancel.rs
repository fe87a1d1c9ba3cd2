//! Ends boosts before their time, whether or not their pool still exists.

use std::collections::BTreeMap;

use anyhow::Result;

use crate::capacity::view::View;
use crate::change::aftermath;
use crate::change::choice::Choice;
use crate::change::conclusion::Conclusion;
use crate::change::goal::Goal;
use crate::change::plan::{Action, Plan};
use crate::objects::{Node, Pod, Workload};
use crate::pool::boost::{self, Boost};
use crate::pool::names::{Ambiguous, Noun};
use crate::scheduling::owner;
use crate::snapshot::{PastGap, Snapshot};

pub fn plan(snapshot: &Snapshot, choice: &Choice) -> Result<Plan> {
    let view = choice.view(snapshot)?;
    let mut by_pool = BTreeMap::<String, Vec<Workload>>::new();
    for job in boost::list_jobs(snapshot, view.pools.selected_namespace())? {
        // If its record is invalid, only the name of a pool can claim it.
        let nearby = view.pools.all.iter().filter(|pool| pool.namespace() == job.metadata.namespace);
        let names = nearby
            .map(|pool| pool.workload.metadata.name.clone())
            .chain(Boost::of(job).map(|boost| boost.terms.pool));
        let mut names = names.chain(choice.name.as_ref().map(|path| path.name.clone()));
        let is_chosen = |name: &String| choice.name.as_ref().is_none_or(|path| path.name == *name);
        if let Some(name) = names.find(|name| is_chosen(name) && boost::is_job_of(&job, name)) {
            by_pool.entry(format!("{}/{name}", job.metadata.namespace)).or_default().push(job);
        }
    }
    let (path, jobs) = match Ambiguous::single(Noun::Pool, Vec::from_iter(by_pool), |(path, _)| path.clone())?
    {
        Some(boosted) => boosted,
        None => (choice.among(&view.pools, |_| true)?[0].path(), Vec::new()),
    };
    let mut plan = Plan::new(format!("End the boosts of {path}"));
    add_steps(&mut plan, &view, &jobs);
    let find_node = |name: &String| snapshot.aside(|| snapshot.get::<Node>("", name)).known_part();
    let nodes =
        BTreeMap::from_iter(plan.freed_nodes.iter().filter_map(find_node).map(|node| (node.name(), node)));
    let is_ending = |pod: &Pod| jobs.iter().any(|job| owner::owns(snapshot, job, pod));
    aftermath::warn_of_moves(&mut plan, &view, &Vec::from_iter(nodes.into_values()), &is_ending);
    plan.outcome.push(Conclusion::BoostsEnded { pool: path, count: jobs.len() });
    Ok(plan)
}

/// Deletes the boosts' `jobs`, and waits for their pods.
pub fn add_steps(plan: &mut Plan, view: &View, jobs: &[Workload]) {
    for job in jobs {
        let pods = view.snapshot.aside(|| boost::pods_of(view.snapshot, &job.reference())).known_part();
        let bound = pods.into_iter().filter(|pod| pod.is_active() && pod.is_bound());
        plan.freed_nodes.extend(bound.map(|pod| pod.spec.node_name.clone()));
        plan.add(Action::delete(job.reference(), &job.metadata.uid));
    }
    jobs.iter().for_each(|job| plan.wait(Goal::BoostGone(job.reference())));
}
