//! What a report needs to know of a pool as it is now.

use crate::pool;
use crate::pool::validation;
use crate::snapshot::Weight;
use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{Context, Result};

use crate::autoscalers::cluster_autoscaler::Installation;
use crate::autoscalers::cpa::Cpa;
use crate::autoscalers::cpa_params::{self, Params};
use crate::autoscalers::karpenter;
use crate::capacity::served::{self, Starts};
use crate::capacity::start::{Start, StartChoice};
use crate::capacity::view::View;
use crate::objects::{INSTANCE_TYPE_LABEL, Image, Kind, Node};
use crate::pool::discovery::CANNOT_LOOK;
use crate::pool::names::NamePath;
use crate::pool::time::week::Week;
use crate::pool::{Pool, past, timing};
use crate::scheduling::requests;
use crate::snapshot::history::{PastPod, Seconds, Size};
use crate::snapshot::{AskAll, Known, Origin, Snapshot};

pub struct Subjects {
    /// Every pool, since a start belongs to only one.
    pub all: Vec<Subject>,
    pub nodes: Vec<PresentNode>,
    pub origin: Origin,
    /// Why no pool is selected.
    pub none_found: Option<String>,
}

pub struct PresentNode {
    pub created: Seconds,
    pub name: String,
    pub allocatable: Size,
    pub instance_type: Option<String>,
}

pub struct Subject {
    pub namespace: String,
    pub name: String,
    pub is_selected: bool,
    /// The main images of its starts, each with whether its registry is known.
    pub images: Vec<(String, bool)>,
    /// Empty if nothing tells, so that any size goes.
    pub sizes: Vec<Size>,
    pub is_paused: bool,
    pub placeholder: Placeholder,
    /// `None` if they could not be read.
    pub settings: Option<Settings>,
    pub nodes: BTreeSet<String>,
    /// How long its autoscaler is set to keep an empty node.
    pub release: Option<Seconds>,
}

#[derive(Clone, Copy)]
pub struct Placeholder {
    pub size: Size,
    pub is_one_per_node: bool,
    /// Whether a node that holds one gets the image, and whether that is by the placeholder's own init container.
    pub pulls: bool,
    pub pulls_itself: bool,
}

/// What sets the number of placeholders, when the pool is not paused.
pub struct Settings {
    pub floor: u16,
    pub week: Option<Week>,
    pub formula: Option<Formula>,
}

#[derive(Clone)]
pub struct Formula {
    pub params: Params,
    /// What CPA counts beside the pool's nodes, and whether it counts those.
    pub elsewhere: cpa_params::Size,
    pub counts_pool: bool,
    /// Whether it sets the size of something else too.
    pub is_shared: bool,
}

impl Subjects {
    pub fn read(
        snapshot: &Snapshot,
        name: Option<&NamePath>,
        namespace: Option<&str>,
        start: &StartChoice,
    ) -> Result<Self> {
        snapshot.prefetch(&[Kind::Node, Kind::WorkspaceTemplate]);
        let view = View::find_for(snapshot, name, namespace)?;
        let selected = view.pools.select(name)?;
        if selected.is_empty() {
            view.pools.all_selected().context(CANNOT_LOOK)?;
        }
        let choices = served::choices(&view, &selected, start)?;
        let subject = |pool: &Pool| {
            let choice = selected.iter().position(|it| *it == pool).map(|index| &choices[index]);
            Subject::of(&view, pool, choice)
        };
        let present = |node: &Node| PresentNode {
            name: node.name().into(),
            created: node.metadata.creation_timestamp.as_second(),
            allocatable: (&node.allocatable()).into(),
            instance_type: node.metadata.label(INSTANCE_TYPE_LABEL).map(Into::into),
        };
        // A pool with an error is left out, and fails the command only if it is selected.
        for error in selected.iter().flat_map(|pool| validation::list_errors(snapshot, pool)) {
            snapshot.weighing(Weight::Essential, |_| true, || snapshot.note(error.to_read_error()));
        }
        let is_usable = |pool: &&Pool| pool.doubt.is_none() && pool.config.starts().is_ok();
        Ok(Self {
            all: view.pools.all.iter().filter(is_usable).map(subject).ask_all()?,
            nodes: snapshot.all::<Node>()?.into_iter().map(present).collect(),
            origin: snapshot.origin.clone(),
            none_found: selected.is_empty().then(|| view.pools.none_found()),
        })
    }

    pub fn image_names(&self) -> BTreeSet<String> {
        self.all.iter().flat_map(Subject::image_names).map(Into::into).collect()
    }
}

impl Subject {
    /// `choice` is `None` for a pool that is not selected.
    fn of(view: &View, pool: &Pool, choice: Option<&StartChoice>) -> Result<Self> {
        let snapshot = view.snapshot;
        let (nodes, pulled, settings) =
            (pool.nodes(snapshot), pool.prepulled_images(snapshot), Settings::of(snapshot, pool));
        let release = snapshot.aside(|| release_delay(snapshot, pool));
        let starts = Starts::of(view, pool, choice.unwrap_or(&StartChoice::default()))??.served;
        let main_images = |start: &Start| {
            let count = if start.source.is_some() { 1 } else { usize::MAX };
            Vec::from_iter(
                start.images.iter().take(count).map(|it| (it.clone(), start.unresolved_image.is_none())),
            )
        };
        Ok(Self {
            namespace: pool.namespace().into(),
            name: pool.workload.metadata.name.clone(),
            is_selected: choice.is_some(),
            images: starts.iter().flat_map(main_images).collect(),
            is_paused: pool.pause().is_ok_and(|it| it.is_some_and(|pause| !pause.scheduled)),
            sizes: starts
                .iter()
                .filter(|it| pool::is_room(&it.requests))
                .map(|it| (&it.requests).into())
                .collect(),
            placeholder: Placeholder {
                size: (&requests::of_spec(pool.spec())).into(),
                is_one_per_node: pool.is_one_per_node(),
                pulls: !pulled?.is_empty(),
                pulls_itself: !pool.spec().init_containers.is_empty(),
            },
            settings: settings.ok(),
            release: release.ok().flatten().map(|it| it.as_secs() as Seconds),
            nodes: nodes?.into_iter().map(|node| node.name().into()).collect(),
        })
    }

    pub fn path(&self) -> String {
        format!("{}/{}", self.namespace, self.name)
    }

    pub fn image_names(&self) -> impl Iterator<Item = &str> {
        self.images.iter().map(|(image, _)| Image::new(image).base_name())
    }

    pub fn is_held_by(&self, pod: &PastPod) -> bool {
        past::holds_for(pod, &self.namespace, &self.name)
    }

    pub fn serves_image(&self, image: &str) -> bool {
        let other = Image::new(image);
        let is_alike = |(own, is_whole): &(String, bool)| match Image::new(own) {
            own if *is_whole => own.shares_repository(other),
            own => own.base_name() == other.base_name(),
        };
        !image.is_empty() && self.images.iter().any(is_alike)
    }
}

fn release_delay(snapshot: &Snapshot, pool: &Pool) -> Known<Option<Duration>> {
    let (nodepools, other) = (
        karpenter::serving(snapshot, pool.spec(), &pool.nodes(snapshot)?),
        Installation::serving(snapshot, pool.spec()),
    );
    let by_karpenter = nodepools?.into_iter().find_map(karpenter::release_delay);
    Ok(by_karpenter.or(other?.filter(|it| it.scales_down).map(|it| it.unneeded_time)))
}

impl Settings {
    fn of(snapshot: &Snapshot, pool: &Pool) -> Result<Self> {
        let formula = |cpa: &Cpa| {
            let (params, counted, own) = (cpa.params(snapshot), cpa.nodes(snapshot), pool.nodes(snapshot));
            let (counted, own) = (counted?, own?);
            let others =
                Vec::from_iter(counted.iter().filter(|it| own.iter().all(|node| node.name() != it.name())));
            let cpu = others.iter().map(|node| node.allocatable().get("cpu")).sum();
            anyhow::Ok(Formula {
                params: params?.map_err(anyhow::Error::msg)?,
                elsewhere: cpa_params::Size::new(others.len() as i64, cpu),
                is_shared: cpa.target_names().len() > 1,
                counts_pool: own.is_empty() || others.len() < counted.len(),
            })
        };
        Ok(Self {
            formula: pool.cpas.first().filter(|it| it.flag_fault().is_none()).map(formula).transpose()?,
            floor: timing::floor(snapshot, pool)?.try_into()?,
            week: pool.config.schedule()?.cloned(),
        })
    }
}
