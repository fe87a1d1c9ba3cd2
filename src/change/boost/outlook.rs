//! The nodes that a boost takes, and whether they can be had.

use crate::autoscalers::cluster_autoscaler::Installation;
use crate::autoscalers::karpenter::{self, Headroom};
use crate::capacity::view::View;
use crate::change::plan::Plan;
use crate::change::warning::Concern;
use crate::objects::{NodePool, PodSpec, Resources, ZONE_LABEL};
use crate::pool::Pool;
use crate::pool::boost::Terms;
use crate::scheduling::{self, fit, requests};
use crate::text;

pub fn describe<'a>(plan: &mut Plan, view: &View<'a>, pool: &Pool<'a>, spec: &PodSpec, terms: &Terms) {
    let (Ok(suited), Ok(alike)) = (view.suited(spec), view.suited(pool.spec())) else {
        return plan.note("How many nodes it takes could not be read.".into());
    };
    let has_zone = |zone: &str| alike.iter().any(|(node, _)| node.metadata.label(ZONE_LABEL) == Some(zone));
    if let Some(zone) = terms.zone.as_ref().filter(|zone| !has_zone(zone)) {
        plan.warn(Concern::ZoneUncovered, format!("No node of the pool is in zone {zone}. Unless the autoscaler can make one there, they stay Pending."));
    }
    let size = requests::of_spec(spec);
    let open = suited.iter().filter(|(node, _)| scheduling::is_open_to(spec, node));
    let mut free: Vec<u32> =
        open.map(|(_, room)| fit::count(&room.free(), &size)).filter(|it| *it > 0).collect();
    free.sort_unstable_by(|one, other| other.cmp(one));
    let (mut rest, mut used) = (terms.starts, 0);
    for slots in free {
        (used, rest) = (used + u32::from(rest > 0), rest.saturating_sub(slots));
    }
    let lead = if terms.from.is_some() { "As things are now, they" } else { "They" };
    if rest == 0 {
        let nodes = text::count(used, "present node");
        return plan.note(format!(
            "{lead} fit in the free room of {nodes}, which they keep from being released. No node is added."
        ));
    }

    let present = match terms.starts - rest {
        0 => String::new(),
        fitting => format!("{fitting} fit in the free room of {}, and ", text::count(used, "present node")),
    };
    let models = if suited.is_empty() { &alike } else { &suited };
    let new_nodes = match models.iter().map(|(_, room)| fit::count(&room.beside_daemons(), &size)).max() {
        Some(0) => {
            let text = format!(
                "No present node could hold {size}. Unless the autoscaler has larger ones, they stay Pending."
            );
            plan.warn(Concern::BeyondLimits, text);
            None
        }
        Some(each) => {
            let new = rest.div_ceil(each);
            let (all, added) = (text::count(used + new, "node"), text::count(new, "new node"));
            plan.note(format!("{lead} take {all}: {present}{rest} go on {added}, at {each} a node."));
            Some((new, each))
        }
        None => {
            plan.note(
                "How many nodes they take is unknown, since the pool has none to take the size from.".into(),
            );
            None
        }
    };
    new_nodes.and_then(|(new, _)| warn_of_cpa(plan, view, pool, new));
    let nodes = Vec::from_iter(alike.iter().map(|(node, _)| *node));
    let Ok(makers) = view.snapshot.all::<NodePool>() else { return };
    let makers = Vec::from_iter(makers.into_iter().filter(|it| karpenter::could_make(it, spec)));
    let names = text::joined(makers.iter().map(|it| &it.metadata.name), ", ");
    let rooms = Vec::from_iter(makers.iter().map(|it| karpenter::headroom(it, &nodes)));
    let room = rooms.iter().filter_map(|it| it.nodes()).fold(0, u32::saturating_add);
    match new_nodes {
        _ if makers.is_empty() => match Installation::serving(view.snapshot, spec) {
            Ok(None) => plan.warn(
                Concern::BeyondLimits,
                format!("No node autoscaler was found that would add a node, so {rest} may stay Pending."),
            ),
            _ => plan.note("Whether Cluster Autoscaler's groups may grow that far is not worked out.".into()),
        },
        _ if rooms.contains(&Headroom::Unlimited) => {
            plan.note(format!("NodePool {names} sets no limit to that."))
        }
        Some((new, _)) if room >= new => plan.note(format!(
            "The limits of NodePool {names} allow that, with room for {}.",
            text::count(room, "more node")
        )),
        None if most_by_requests(&makers, &size) < rest => plan.warn(
            Concern::BeyondLimits,
            format!(
                "The limits of NodePool {names} leave room for at most {}, whatever the nodes' size.",
                most_by_requests(&makers, &size)
            ),
        ),
        _ if rooms.contains(&Headroom::Unsized) || (new_nodes.is_none() && room > 0) => {
            plan.note(format!("Whether the limits of NodePool {names} allow that is unknown."))
        }
        _ => {
            let pending = rest - room * new_nodes.map_or(0, |(_, each)| each);
            let room = text::count(room, "more node");
            plan.warn(Concern::BeyondLimits, format!("The limits of NodePool {names} leave room for only {room}, so {pending} will stay Pending."))
        }
    }
}

/// If nodes were all room.
fn most_by_requests(makers: &[&NodePool], size: &Resources) -> u32 {
    let within = |maker: &&NodePool| {
        let fits = karpenter::limits(maker)
            .into_iter()
            .filter_map(|it| (it.limit - it.used).max(0).checked_div(size.get(it.resource)));
        fits.min().and_then(|it| it.try_into().ok()).unwrap_or(u32::MAX)
    };
    makers.iter().map(within).fold(0, u32::saturating_add)
}

/// CPA counts the boost's nodes like any others.
fn warn_of_cpa(plan: &mut Plan, view: &View, pool: &Pool, new: u32) -> Option<()> {
    let cpa = pool.cpas.iter().find(|it| it.is_at_work())?;
    let (mut counted, own) = (cpa.nodes(view.snapshot).ok()?, pool.nodes(view.snapshot).ok()?);
    let model = *counted.iter().find(|it| own.iter().any(|node| node.name() == it.name()))?;
    counted.extend(std::iter::repeat_n(model, new as usize));
    let (now, then) =
        (i64::from(pool.workload.replicas()), cpa.params(view.snapshot).ok()?.ok()?.target(&counted));
    (then > now).then(|| plan.warn(Concern::CpaSetsAnotherCount, format!("CPA counts those nodes, and will take the pool from {now} to {then} placeholders meanwhile, which may take {} more.", text::count(then - now, "node"))))
}
