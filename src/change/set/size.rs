//! Changes what a placeholder requests, and finds what speaks against a size.

use anyhow::{Context, Result, bail};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::capacity::served::Starts;
use crate::capacity::start::{Start, StartChoice};
use crate::capacity::view::View;
use crate::change::containers;
use crate::change::plan::Plan;
use crate::change::warning::Concern;
use crate::objects::quantity::{self, Nanos, Quantity, UNIT};
use crate::objects::{Container, PodSpec, ResourceList, Resources};
use crate::pool::Pool;
use crate::scheduling::{fit, requests};
use crate::snapshot::PastGap;

/// Sizes the container that holds the most. Returns the objections to the new size.
pub fn set(
    plan: &mut Plan,
    view: &View,
    pool: &Pool,
    spec: &mut Value,
    wanted: &ResourceList,
    starts: &[Start],
) -> Result<Vec<String>> {
    let size = |(_, container): &(usize, &Container)| {
        let asked = requests::asked(&container.resources);
        (asked.get("cpu"), asked.get("memory"))
    };
    let holders = pool.spec().containers.iter().enumerate().rev();
    let (index, holder) = holders.max_by_key(size).context("the placeholder has no container")?;
    let (before, resources) = (requests::of_spec(pool.spec()), &mut spec["containers"][index]["resources"]);
    for (name, amount) in wanted.iter().filter(|(name, amount)| before.get(name) != amount.nanos()) {
        set_one(resources, name, amount.nanos());
        *resources = containers::tidy(resources.take());
        resources.as_object_mut().into_iter().for_each(|lists| lists.retain(|_, list| *list != json!({})));
    }

    let placeholder = PodSpec::deserialize(&*spec)?;
    let after = requests::of_spec(&placeholder);
    if let Some(name) =
        wanted.keys().find(|name| after.get(name) != Resources::from(wanted).rounded().get(name))
    {
        bail!("the placeholder also asks for {name} outside container {}; remove that first", holder.name);
    }
    if after == before {
        return Ok(Vec::new());
    }
    warn_if_below_start(plan, view, pool, &after, starts)?;
    Ok(missing_units(&Resources::from(wanted)).chain(too_large(view, &placeholder, &after)?).collect())
}

/// A limit moves only if it stood for the request, was equal to it, or would be below it.
fn set_one(resources: &mut Value, name: &str, amount: Nanos) {
    let [request, limit] = ["requests", "limits"]
        .map(|list| Quantity::deserialize(&resources[list][name]).ok().map(|it| it.nanos()));
    let text = json!((amount > 0).then(|| quantity::exact(name, amount)));
    let moves =
        |limit: Nanos| amount == 0 || limit < amount || request.is_none_or(|request| request == limit);
    if containers::needs_limit(name) || limit.is_some_and(moves) {
        resources["limits"][name] = text.clone();
    }
    if request.is_some() || limit.is_none() {
        resources["requests"][name] = text;
    }
}

fn warn_if_below_start(
    plan: &mut Plan,
    view: &View,
    pool: &Pool,
    size: &Resources,
    given: &[Start],
) -> Result<()> {
    let starts = match given {
        [] => view.snapshot.aside(|| Starts::of(view, pool, &StartChoice::default()))?.known_part().served,
        given => given.to_vec(),
    };
    let larger = starts
        .iter()
        .filter(|start| start.source.is_some() && fit::count(&fit::with_slot(size), &start.requests) == 0);
    if let Some(start) = larger.max_by_key(|start| start.size()) {
        plan.warn(Concern::SmallerThanStart, format!(
            "A placeholder will hold {size}, which is smaller than a start ({}: {}). It can then sit on a node that is too busy for one.",
            start.name(),
            start.requests
        ));
    }
    Ok(())
}

/// `memory=32` is 32 bytes, and `memory=512m` half a byte.
pub fn missing_units(size: &Resources) -> impl Iterator<Item = String> + use<> {
    let is_tiny = |name: &&str| (1..UNIT << 20).contains(&size.get(name));
    let tiny = ["memory", "ephemeral-storage"].into_iter().filter(is_tiny);
    let objection = |name| {
        format!(
            "{name}={} is less than 1Mi, since a bare number means bytes; give a unit such as Gi",
            quantity::exact(name, size.get(name))
        )
    };
    tiny.map(objection).collect::<Vec<_>>().into_iter()
}

/// Why no node could ever hold such a placeholder. With no node to judge by, nothing speaks against it.
pub fn too_large(view: &View, spec: &PodSpec, size: &Resources) -> Result<Option<String>> {
    let free: Vec<Resources> = view.suited(spec)?.iter().map(|(_, room)| room.beside_daemons()).collect();
    let roomiest =
        free.iter().max_by_key(|room| (fit::count(room, size), room.get("cpu"), room.get("memory")));
    Ok(roomiest.filter(|room| fit::count(room, size) == 0).map(|room| {
        format!(
            "the placeholder would fit on no node beside its DaemonSets: too little {}",
            fit::shortfall(room, size)
        )
    }))
}
