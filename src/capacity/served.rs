//! A pool's starts, and which of them it serves.

use std::cmp::Reverse;

use anyhow::{Result, bail, ensure};

use super::blueprint::{Blueprint, resolve_image};
use super::start::{Start, StartChoice};
use super::view::View;
use crate::autoscalers::karpenter;
use crate::objects::{
    Image, Kind, Node, NodePool, Pod, PodSpec, Requirement, Resources, WorkspaceTemplate, is_extended,
    space_pods,
};
use crate::pool::Pool;
use crate::pool::names::StartName;
use crate::scheduling::matching::matching_nodes;
use crate::scheduling::{self, admission, affinity, fit, requests};
use crate::snapshot::{AskAll, Known, PastGap, Scope, Snapshot};

#[derive(Default)]
pub struct Starts {
    pub served: Vec<Start>,
    /// The templates that are meant for its nodes too, and do not move its headline.
    pub others: Vec<Start>,
    /// Those on its record that no longer exist.
    pub gone: Vec<StartName>,
}

impl Starts {
    /// The error is a `--for` that names nothing usable.
    pub fn of(view: &View, pool: &Pool, choice: &StartChoice) -> Result<Known<Self>> {
        let starts = match &choice.object {
            Some(name) => Ok(Self { served: vec![Start::named(view, name)?], ..Self::default() }),
            None => pool
                .get_configured_starts(view.snapshot)
                .and_then(|names| Self::usual(view, pool, names, choice)),
        };
        let resized = |starts: Vec<Start>| starts.into_iter().map(|start| start.resized(choice)).collect();
        Ok(starts.map(|it| Self { served: resized(it.served), others: resized(it.others), gone: it.gone }))
    }

    fn usual(view: &View, pool: &Pool, recorded: &[StartName], choice: &StartChoice) -> Known<Self> {
        let snapshot = view.snapshot;
        let find = |name: &StartName| {
            snapshot.objects(
                name.kind,
                Scope::within(name.path.namespace.as_deref().unwrap_or_default()).named(&name.path.name),
            )
        };
        let objects =
            recorded.iter().map(|name| snapshot.needed(find(name), "a pool's record names it")).ask_all();
        drop(snapshot.ahead(|| matching_nodes(snapshot, pool.spec())));
        let (prepulled, templates) = (pool.prepulled_images(snapshot), templates_for(view, pool, choice));
        let (objects, prepulled, templates) = (objects?, prepulled?, templates?);
        let gone = recorded
            .iter()
            .zip(&objects)
            .filter(|(_, found)| found.is_empty())
            .map(|(name, _)| name.clone())
            .collect();
        let objects = objects.concat();
        let is_served =
            |template: &&WorkspaceTemplate| match resolve_image(view, &template.spec.default_image) {
                _ if !objects.is_empty() => {
                    objects.iter().any(|it| std::ptr::eq(it.metadata(), &template.metadata))
                }
                Ok(image) => prepulled.iter().any(|it| Image::new(it).shares_repository(Image::new(&image))),
                Err(image) => {
                    prepulled.iter().any(|it| Image::new(it).base_name() == Image::new(&image).base_name())
                }
            };
        let (mut served, mut others): (Vec<_>, Vec<_>) = templates.into_iter().partition(is_served);
        if served.is_empty() && objects.is_empty() {
            std::mem::swap(&mut served, &mut others);
        }
        let build = |blueprint: Known<Blueprint>| Ok(as_prepulled(Start::new(view, blueprint?)?, &prepulled));
        let of_template = |template: &&WorkspaceTemplate| build(Blueprint::of_template(view, template));
        let others = snapshot.aside(|| others.iter().flat_map(of_template).collect());
        let mut served = match objects.is_empty() {
            true => served.iter().map(of_template).ask_all()?,
            false => objects.iter().map(|object| build(Blueprint::of(view, object))).ask_all()?,
        };
        if served.is_empty() {
            let images = prepulled.iter().map(|image| (*image).into()).collect();
            served.push(Start { images, ..Start::new(view, Blueprint::of_placeholder(pool.spec()))? });
        }
        Ok(Self { served, others, gone })
    }
}

/// Where the registry is unknown, the pool's author is taken to have known it.
pub fn as_prepulled(mut start: Start, prepulled: &[&str]) -> Start {
    let Some(name) = start.unresolved_image.as_deref().map(Image::new) else { return start };
    let mirror = prepulled.iter().find(|it| Image::new(it).is_mirror_of(name));
    if let Some(mirror) = mirror.filter(|_| prepulled.iter().all(|it| Image::new(it) != name)) {
        start.images.iter_mut().take(1).for_each(|image| *image = (*mirror).into());
        start.not_modelled.push("its image's registry");
        start.unresolved_image = None;
    } else if mirror.is_some() {
        start.unresolved_image = None;
    }
    start
}

fn templates_for<'a>(
    view: &View<'a>,
    pool: &Pool,
    choice: &StartChoice,
) -> Known<Vec<&'a WorkspaceTemplate>> {
    let snapshot = view.snapshot;
    let runs_spaces =
        || !snapshot.ahead(|| snapshot.seen::<Pod>(Scope::all().labelled(space_pods()))).is_empty();
    let templates = match snapshot.all::<WorkspaceTemplate>() {
        Err(gap) if gap.is_left_out() && (choice.requests.is_some() || !runs_spaces()) => Vec::new(),
        templates => snapshot
            .needed(templates, "it has Workspaces' pods but no template (--requests can give their size)")?,
    };
    if templates.is_empty() {
        return Ok(templates);
    }
    let ground = Ground::of(snapshot, pool.spec())?;
    let meant = templates
        .into_iter()
        .map(|it| Known::Ok(ground.is_meant(&it.pod_spec())?.then_some(it)))
        .ask_all()?;
    Ok(meant.into_iter().flatten().collect())
}

/// The nodes that a placeholder matches, or with none, the NodePools that could make them.
pub struct Ground<'a, 's> {
    snapshot: &'a Snapshot,
    placeholder: &'s PodSpec,
    pub nodes: Vec<&'a Node>,
    makers: Vec<&'a NodePool>,
    holds_any_device: bool,
}

impl<'a, 's> Ground<'a, 's> {
    pub fn of(snapshot: &'a Snapshot, placeholder: &'s PodSpec) -> Known<Self> {
        let nodes: Vec<&Node> = matching_nodes(snapshot, placeholder)?.into_values().collect();
        let mut makers = if nodes.is_empty() {
            snapshot.whole(|| Ok(snapshot.all::<NodePool>().known_part()))?
        } else {
            Vec::new()
        };
        makers.retain(|maker| karpenter::could_label(maker, placeholder));
        Ok(Self { snapshot, placeholder, nodes, makers, holds_any_device: false })
    }

    /// For a placeholder whose size is yet to be chosen.
    pub fn for_any_device(self) -> Self {
        Self { holds_any_device: true, ..self }
    }

    /// Whether such a pod is meant for these nodes. One that asks for them by their labels is, even if a taint keeps it off.
    pub fn is_meant(&self, spec: &PodSpec) -> Known<bool> {
        let asked = requests::of_spec(spec);
        if self.nodes.is_empty() {
            return Ok(self.would_suit(spec, &asked));
        }
        let offers_all = |node: &Node| {
            asked.iter().all(|(name, _)| node.status.allocatable.get(name).is_some_and(|has| has.nanos() > 0))
        };
        let mut able =
            self.nodes.iter().filter(|node| affinity::matches(spec, node) && offers_all(node)).peekable();
        if able.peek().is_none() || spec.selects_nodes() {
            return Ok(able.peek().is_some());
        }
        let spec = admission::with_tolerations(self.snapshot, spec)?;
        Ok(able.any(|node| scheduling::suits(&spec, node)))
    }

    /// Whether it is meant for them, and one of them is large enough and has no taint that keeps it off.
    pub fn takes(&self, spec: &PodSpec) -> Known<bool> {
        if !self.is_meant(spec)? {
            return Ok(false);
        }
        let (spec, asked) = (admission::with_tolerations(self.snapshot, spec)?, requests::of_spec(spec));
        let takes =
            |node: &&Node| scheduling::suits(&spec, node) && fit::count(&node.allocatable(), &asked) > 0;
        Ok(self.nodes.is_empty() || self.nodes.iter().any(takes))
    }

    /// With no node to judge by: the placeholder asks for its devices, and nothing rules its labels out.
    fn would_suit(&self, spec: &PodSpec, asked: &Resources) -> bool {
        let held = requests::of_spec(self.placeholder);
        let admits = |rule: &Requirement| {
            spec.node_selector.get(&rule.key).is_none_or(|value| rule.admits(Some(value)))
        };
        let has_devices =
            self.holds_any_device || asked.iter().all(|(name, _)| !is_extended(name) || held.get(name) > 0);
        let tolerating = PodSpec {
            tolerations: [spec.tolerations.clone(), admission::device_tolerations(spec)].concat(),
            ..spec.clone()
        };
        let could_make = |maker: &&NodePool| {
            if spec.selects_nodes() {
                karpenter::could_label(maker, spec)
            } else {
                karpenter::could_make(maker, &tolerating)
            }
        };
        has_devices
            && affinity::label_selectors(self.placeholder)
                .iter()
                .any(|it| it.requirements().iter().all(admits))
            && (self.makers.is_empty() || self.makers.iter().any(could_make))
    }
}

fn could_run(view: &View, pool: &Pool, start: &Start) -> Known<bool> {
    Ground::of(view.snapshot, pool.spec())?.is_meant(&start.spec)
}

/// How well the pool would serve such a pod: the greatest pulls its image, is switched on, and is the nearest in size.
pub fn closeness<'a>(snapshot: &'a Snapshot, pool: &Pool<'a>, spec: &PodSpec) -> impl Ord + use<> {
    let pulls_it = spec.containers.iter().any(|it| pool.pulls_a_tag_of(snapshot, &it.image));
    let distance = (requests::of_spec(pool.spec()).get("cpu") - requests::of_spec(spec).get("cpu")).abs();
    (pulls_it, !pool.is_switched_off(), Reverse((distance, pool.path())))
}

/// The pools that `--for` points to: of those whose nodes could run it, those that pull its image and serve it.
pub fn pools_for<'p, 'a>(
    view: &View<'a>,
    pools: Vec<&'p Pool<'a>>,
    name: &StartName,
) -> Result<Vec<&'p Pool<'a>>> {
    let start = Start::named(view, name)?;
    let rank = |pool: &&Pool<'a>| {
        let runs = could_run(view, pool, &start);
        let serves = pool.config.starts().is_ok()
            && Starts::of(view, pool, &StartChoice::default())??
                .served
                .iter()
                .any(|it| it.source == start.source);
        let pulls = start.images.first().is_some_and(|it| pool.pulls_a_tag_of(view.snapshot, it));
        anyhow::Ok(runs?.then_some((pulls, serves)))
    };
    let ranks = pools.iter().map(rank).ask_all()?;
    let closest = ranks.iter().max();
    ensure!(closest != Some(&None), "no pool has nodes that can run {name}; `install --for` makes one");
    Ok(pools
        .into_iter()
        .zip(&ranks)
        .filter(|(_, rank)| Some(*rank) == closest)
        .map(|(pool, _)| pool)
        .collect())
}

/// The choice for each of these pools. `--for` applies to those whose nodes could run it, or to all if none could.
pub fn choices(view: &View, pools: &[&Pool], choice: &StartChoice) -> Result<Vec<StartChoice>> {
    let Some(name) = &choice.object else { return Ok(vec![choice.clone(); pools.len()]) };
    let start = Start::named(view, name)?;
    let applies: Vec<bool> = pools.iter().map(|pool| could_run(view, pool, &start).unwrap_or(true)).collect();
    let is_chosen = |own: &bool| *own || !applies.contains(&true);
    Ok(applies.iter().map(|it| if is_chosen(it) { choice.clone() } else { StartChoice::default() }).collect())
}

/// The starts that a change is given with `--for`, each once.
pub fn named(view: &View, names: &[StartName]) -> Result<Vec<Start>> {
    let mut starts = names.iter().map(|name| Start::named(view, name)).ask_all()?;
    starts.sort_by_key(Start::name);
    starts.dedup_by_key(|start| start.name());
    if let Some((start, name)) =
        starts.iter().find_map(|start| Some((start, start.missing_strategy.as_ref()?)))
    {
        bail!(
            "{} names access strategy {name}, which does not exist, so its size and images are unknown",
            start.name()
        );
    }
    Ok(starts)
}

/// The least room that holds whichever of them comes.
pub fn room_for_any(starts: &[Start]) -> Resources {
    let mut room = Resources::default();
    starts.iter().for_each(|start| room.raise_to(&start.requests));
    room
}

/// The images to pre-pull for them. Those that are `given` take the place of their main ones.
pub fn images_for(starts: &[Start], given: &[String]) -> Result<Vec<String>> {
    let mut images = given.to_vec();
    for start in starts {
        if let Some(name) = start.unresolved_image.as_ref().filter(|_| given.is_empty()) {
            bail!(
                "the Workspace operator puts its registry before image {name} of {}, and nothing shows which; give the full name with --image",
                start.name()
            );
        }
        let is_space = start
            .source
            .as_ref()
            .is_some_and(|it| matches!(it.kind, Kind::Workspace | Kind::WorkspaceTemplate));
        let skipped = match given {
            [] => 0,
            _ if is_space => 1,
            _ => usize::MAX,
        };
        for image in start.images.iter().skip(skipped) {
            if !images.iter().any(|known| {
                Image::new(known).is_mirror_of(Image::new(image))
                    && (given.contains(known) || Image::new(known) == Image::new(image))
            }) {
                images.push(image.clone());
            }
        }
    }
    Ok(images)
}
