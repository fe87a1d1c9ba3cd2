//! Changes a pool's size, images and CPA formula.

mod images;
mod nodes;
pub mod settings;
pub mod size;

use anyhow::{Result, bail};
use serde::Deserialize;
use serde_json::{Value, json};

use self::settings::Settings;
use super::admission::Trial;
use super::choice::Choice;
use super::conclusion::Conclusion;
use super::config::{self, Update};
use super::formula::{self, Wish};
use super::plan::{Edit, Plan};
use super::preemption::{self, Arrivals, Replacement};
use super::resize::Counts;
use super::warning::Concern;
use super::{aftermath, boost, ownership, rollout, writers};
use crate::autoscalers::cpa::Cpa;
use crate::autoscalers::karpenter::DO_NOT_DISRUPT;
use crate::capacity::idle::Idle;
use crate::capacity::served;
use crate::capacity::start::Start;
use crate::capacity::view::View;
use crate::objects::{Image, Pod, PodSpec, quantity};
use crate::pool::Pool;
use crate::pool::names::StartName;
use crate::pool::record::{FormulaSettings, Record, Rollout};
use crate::scheduling::{affinity, requests};
use crate::snapshot::{Inquiry, PastGap, Snapshot};
use crate::text;

pub fn plan(snapshot: &Snapshot, choice: &Choice, settings: &Settings, force: bool) -> Result<Plan> {
    let view = choice.view(snapshot)?;
    let pools = &view.pools;
    let pool = choice.staying(pools, |_| false)?;
    let (workload, path) = (&pool.workload, pool.path());
    let mut plan = Plan::new(format!("Change {path}"));
    let earlier = Rollout::read(workload.metadata)?;
    if *settings == Settings::default() && earlier.is_none() {
        plan.outcome.push(Conclusion::NothingToSet { pool: path });
        return Ok(plan);
    }

    let live = snapshot.inquire(Inquiry::Whole(workload.reference()))?;
    let mut changed = live.clone();
    let starts = served::named(&view, &settings.starts)?;
    let settings = &completed(snapshot, pool, settings, &starts)?;
    let mut objections = nodes::set(&mut plan, snapshot, pool, &mut changed, settings)?;
    let spec = &mut changed["spec"]["template"]["spec"];
    images::set(&mut plan, snapshot, pool, spec, settings)?;
    objections.extend(size::set(&mut plan, &view, pool, spec, &settings.requests, &starts)?);
    let placeholder = PodSpec::deserialize(&*spec)?;
    objections.extend(nodes::left_behind(&view, pool, &placeholder, &starts)?);
    let mut left = aftermath::nodes_of(&view, &[pool]);
    left.retain(|node| !affinity::matches(&placeholder, node));
    aftermath::warn_of_moves(&mut plan, &view, &left, &|pod| pools.owner_of(pod) == Some(pool));
    let [old, new] = [live, &changed].map(|it| &it["spec"]["template"]["spec"]);
    let edit = |list| Edit::new(&["spec", "template", "spec", list], old[list].clone(), new[list].clone());
    let mut edits: Vec<Edit> =
        ["initContainers", "containers", "nodeSelector", "affinity", "topologySpreadConstraints"]
            .map(edit)
            .into_iter()
            .filter(|it| it.old != it.new)
            .collect();

    if let Some(shield) =
        workload.template.metadata.annotation(DO_NOT_DISRUPT).filter(|_| settings.allow_disruption)
    {
        edits.push(Edit::new(
            &["spec", "template", "metadata", "annotations", DO_NOT_DISRUPT],
            shield,
            Value::Null,
        ));
        plan.warn(Concern::ProtectionLost, "The placeholders no longer protect their nodes. Karpenter may replace one that has drifted or expired, and unless its policy is WhenEmpty, consolidate it.".into());
        aftermath::warn_of_moves(&mut plan, &view, &aftermath::nodes_of(&view, &[pool]), &|pod| {
            pools.owner_of(pod) == Some(pool)
        });
    }
    // The template may have the settings already, while placeholders from an older one still run.
    let is_behind = *settings != Settings { formula: settings.formula, ..Settings::default() }
        && rollout::has_outdated(live, &pool.pods(snapshot)?);
    let rolls = !edits.is_empty() || earlier.is_some() || is_behind;
    if rolls {
        if workload.has_paused_rollouts() {
            bail!(
                "the rollouts of {path} are paused, so no placeholder would change; run `kubectl rollout resume` on it first"
            );
        }
        objections.extend(check_replacements(&mut plan, &view, pool, &changed, force)?);
        boost::warn_if_unchanged(&mut plan, snapshot, pool, "its present images, nodes and size");
    }
    plan.refuse_unless_forced("change the pool", objections, force)?;
    plan.way_back = rolls.then(|| {
        match edits.is_empty() || settings.formula.follows_nodes || settings.allow_disruption {
            true => {
                let object = format!("{}/{}", workload.kind.name().to_lowercase(), workload.metadata.name);
                snapshot.kubectl(["rollout", "undo", &object, "-n", pool.namespace()])
                    + " && "
                    + &snapshot.warmpool(["set", &path])
            }
            false => way_back(snapshot, pool, old, new, settings),
        }
    });

    let formula = with_earlier(
        settings.formula,
        earlier.as_ref().map_or_default(|it| it.formula),
        !pool.cpas.is_empty(),
    );
    if formula.floor.is_some() && pool.config.may_have_schedule() {
        plan.warn(
            Concern::OtherWriter,
            format!("The schedule of {path} sets its floor, and will undo a change of that."),
        );
    }
    let mut ending = Vec::new();
    // One write to a pool with no placeholder needs no record.
    if earlier.is_some() || (rolls && (workload.replicas() > 0 || formula != FormulaSettings::default())) {
        let own = || Rollout {
            strategy: live["spec"][rollout::strategy_field(workload.kind)].clone(),
            ..Rollout::default()
        };
        let record = Rollout { formula, ..earlier.unwrap_or_else(own) };
        ending = rollout::add_steps(&mut plan, snapshot, pool, live, edits, record, force)?;
    } else {
        plan.patch(workload.kind, workload.metadata, edits);
    }
    // Afterwards, since fewer replicas would let the rollout take more than one down.
    set_formula(&mut plan, &view, pool, formula, force)?;
    if formula.follows_nodes {
        nodes::retarget_cpas(&mut plan, snapshot, pool, &placeholder)?;
    }
    plan.patch(workload.kind, workload.metadata, ending);

    writers::name_all(&mut plan, snapshot, &[pool]);
    if starts.is_empty() {
        config::migrate_records(&mut plan, snapshot, &[pool]);
    } else {
        let names =
            Vec::from_iter(starts.iter().filter_map(|start| start.source.as_ref()).map(StartName::from));
        plan.note(format!("The pool serves {}.", text::joined(&names, ", ")));
        config::prepend_update(&mut plan, snapshot, pool, Update::Starts(names))?;
    }
    plan.outcome.push(Conclusion::Set {
        pool: path,
        already: !plan.writes(),
        settings: summary(&placeholder, new, formula),
    });
    let maps = pool.cpas.iter().map(Cpa::config_map).filter(|_| formula != FormulaSettings::default());
    let config_map = pool.config.config_map.map(|_| pool.config_map());
    ownership::clear_leftovers(&mut plan, snapshot, maps.chain(config_map).chain([workload.reference()]));
    Ok(plan)
}

/// The settings with what the starts and the zones call for.
fn completed(snapshot: &Snapshot, pool: &Pool, given: &Settings, starts: &[Start]) -> Result<Settings> {
    let (mut settings, held) = (given.clone(), requests::of_spec(pool.spec()));
    for (name, amount) in
        served::room_for_any(starts).iter().filter(|(name, amount)| held.get(name) < *amount)
    {
        settings
            .requests
            .entry(name.into())
            .or_insert(quantity::exact(name, amount).parse().map_err(anyhow::Error::msg)?);
    }
    if !starts.is_empty() {
        let named = [&given.images[..], &given.add_images].concat();
        let prepulled = pool.prepulled_images(snapshot)?;
        let starts: Vec<Start> =
            starts.iter().map(|start| served::as_prepulled(start.clone(), &prepulled)).collect();
        let mut images = served::images_for(&starts, &named)?;
        images.retain(|image| {
            !given.images.is_empty()
                || named.contains(image)
                || prepulled.iter().all(|it| Image::new(it) != Image::new(image))
        });
        *(if given.images.is_empty() { &mut settings.add_images } else { &mut settings.images }) = images;
    }
    settings.formula.follows_nodes = given.selector.is_some() || given.zones.is_some();
    settings.formula.floor = given.zones.as_ref().map(|zones| zones.len() as i32).filter(|floor| *floor > 0);
    Ok(settings)
}

/// Makes sure that the placeholders can come back from the `changed` workload. Returns what speaks against that.
fn check_replacements<'a>(
    plan: &mut Plan,
    view: &View<'a>,
    pool: &Pool<'a>,
    changed: &Value,
    force: bool,
) -> Result<Vec<String>> {
    let spec: PodSpec = serde_json::from_value(changed["spec"]["template"]["spec"].clone())?;
    let arrivals = Arrivals {
        size: requests::of_spec(&spec),
        spec,
        replacement: Replacement::Rolled,
        ..Arrivals::of(pool, pool.workload.replicas())
    };
    let objections =
        preemption::objections_or_doubt(view, &Vec::from_iter(Some(arrivals).filter(|it| it.replicas > 0)));
    let replaced: Vec<&Pod> = pool.pods(view.snapshot)?.into_iter().filter(|pod| pod.is_active()).collect();
    // With none to replace, a first one must fit.
    let added = (replaced.is_empty()).into();
    Trial { workload: changed, new_class: None, replaced: &replaced, added }.require(
        plan,
        view.snapshot,
        force,
    )?;
    Ok(objections)
}

/// The `set` command that brings the old images and size back.
fn way_back(snapshot: &Snapshot, pool: &Pool, old: &Value, new: &Value, settings: &Settings) -> String {
    let (before, after) = (images::prepulled(old), images::prepulled(new));
    let mut words = vec!["set".into(), pool.path()];
    words.extend(before.iter().filter(|it| !after.contains(it)).map(|image| format!("--add-image={image}")));
    words.extend(
        after.iter().filter(|it| !before.contains(it)).map(|image| format!("--remove-image={image}")),
    );
    let held = requests::of_spec(pool.spec());
    let amounts =
        settings.requests.keys().map(|name| format!("{name}={}", quantity::exact(name, held.get(name))));
    words.extend(
        (!settings.requests.is_empty())
            .then(|| format!("--requests={}", amounts.collect::<Vec<_>>().join(","))),
    );
    snapshot.warmpool(words.iter().map(String::as_str))
}

/// What an interrupted run has yet to set still stands, unless this one says otherwise.
fn with_earlier(now: FormulaSettings, earlier: FormulaSettings, has_cpa: bool) -> FormulaSettings {
    let (floor, follows_nodes) = (now.floor.or(earlier.floor), now.follows_nodes || earlier.follows_nodes);
    let earlier = if has_cpa { earlier } else { FormulaSettings::default() };
    let ratios = if now.nodes_per_replica.or(now.cores_per_replica).is_some() { now } else { earlier };
    FormulaSettings { max: now.max.or(earlier.max), floor, follows_nodes, ..ratios }
}

fn set_formula<'a>(
    plan: &mut Plan,
    view: &View<'a>,
    pool: &Pool<'a>,
    settings: FormulaSettings,
    force: bool,
) -> Result<()> {
    let mut fields = Vec::from_iter(settings.max.map(|max| ("max", json!(max))));
    // CPA takes the larger of the two results, so a ratio works only with the other one off.
    if settings.nodes_per_replica.or(settings.cores_per_replica).is_some() {
        fields.push(("nodesPerReplica", formula::ratio(settings.nodes_per_replica.unwrap_or(0.0))));
        fields.push(("coresPerReplica", formula::ratio(settings.cores_per_replica.unwrap_or(0.0))));
    }
    let mut counts = Counts::default();
    if pool.cpas.is_empty() {
        if !fields.is_empty() {
            bail!("{} has no CPA, so it has no maximum and no ratio; use `scale` to size it", pool.path());
        }
        let present = pool.pause()?.map_or(pool.workload.replicas(), |pause| pause.replicas);
        match settings.floor.filter(|floor| *floor > present) {
            Some(floor) if pool.is_paused() => plan.warn(
                Concern::ZoneUncovered,
                format!(
                    "It is paused from too few placeholders for its zones. Resume it with --replicas {floor}."
                ),
            ),
            Some(floor) => {
                counts.add(pool, floor);
                plan.patch(
                    pool.workload.kind,
                    pool.workload.metadata,
                    [Edit::replicas(&pool.workload, floor)],
                );
            }
            None => {}
        }
    }
    for cpa in pool.cpas.iter().filter(|_| !fields.is_empty() || settings.floor.is_some()) {
        let present = cpa.params(view.snapshot)?.map_or(0, |params| params.floor());
        let floor = settings.floor.map(i64::from).filter(|floor| *floor > present).map(Wish::Floor);
        let wishes = Vec::from_iter(
            (!fields.is_empty()).then(|| Wish::Fields(fields.clone())).into_iter().chain(floor),
        );
        if wishes.is_empty() {
            continue;
        }
        let params = formula::edit(plan, &view.pools, pool, cpa, &wishes)?;
        counts.add_readers(&view.pools, cpa, &params);
        let idle = view.snapshot.aside(|| Idle::of(view, pool, cpa)).known_part();
        if let Some(excess) = idle.and_then(|idle| idle.excess(&params)) {
            plan.warn(Concern::CpaNeverShrinks, format!("{excess}."));
        }
    }
    counts.check(plan, view, force)
}

fn summary(placeholder: &PodSpec, whole: &Value, formula: FormulaSettings) -> Vec<String> {
    let or = |text: String, none: &str| if text.is_empty() { none.into() } else { text };
    let nodes = text::joined(affinity::label_selectors(placeholder), " or ");
    let of_cpa = [
        ("floor", formula.floor.map(f64::from)),
        ("CPA's ceiling", formula.max.map(|it| it as f64)),
        ("nodes for each placeholder", formula.nodes_per_replica),
        ("cores for each placeholder", formula.cores_per_replica),
    ];
    let of_cpa = of_cpa.into_iter().filter_map(|(name, value)| Some(format!("{name}: {}", value?)));
    [
        format!("size: {}", requests::of_spec(placeholder)),
        format!("images: {}", or(images::prepulled(whole).join(", "), "none")),
        format!("nodes: {}", or(nodes, "any")),
    ]
    .into_iter()
    .chain(of_cpa)
    .collect()
}
