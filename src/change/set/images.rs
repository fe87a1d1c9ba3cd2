//! Changes which images a pool pre-pulls. Init containers that do anything else stay as they are.

use anyhow::{Result, bail};
use serde_json::{Value, json};

use super::settings::Settings;
use crate::change::containers::{self, errand_of, is_prepull};
use crate::change::plan::Plan;
use crate::change::warning::Concern;
use crate::objects::{Errand, Image, PodSpec, Workspace, WorkspaceTemplate};
use crate::pool::Pool;
use crate::scheduling::affinity;
use crate::snapshot::{Known, PastGap, Snapshot};
use crate::text;

fn among(images: &[impl AsRef<str>], image: &str) -> bool {
    images.iter().any(|other| Image::new(other.as_ref()) == Image::new(image))
}

fn image_of(container: &Value) -> &str {
    container["image"].as_str().unwrap_or_default()
}

fn init_containers(spec: &Value) -> &[Value] {
    spec["initContainers"].as_array().map_or(&[], Vec::as_slice)
}

pub fn prepulled(spec: &Value) -> Vec<&str> {
    init_containers(spec).iter().filter(|it| is_prepull(it)).map(image_of).collect()
}

pub fn set(
    plan: &mut Plan,
    snapshot: &Snapshot,
    pool: &Pool,
    spec: &mut Value,
    settings: &Settings,
) -> Result<()> {
    if let Some(both) = settings.remove_images.iter().find(|it| among(&settings.add_images, it)) {
        bail!("{both} is both added and removed");
    }
    let is_removed = |container: &Value| among(&settings.remove_images, image_of(container));
    let is_unwanted = |container: &Value| {
        is_removed(container) || !(settings.images.is_empty() || among(&settings.images, image_of(container)))
    };
    let before = init_containers(spec).to_vec();
    for other in before.iter().filter(|it| !is_prepull(it) && is_unwanted(it)) {
        let (name, image) = (other["name"].as_str().unwrap_or_default(), image_of(other));
        let fact = format!("container {name} ({image}) may do more than pre-pull, so it stays as it is");
        if is_removed(other) && !among(&prepulled(spec), image) {
            bail!("init {fact}; if it should go, edit {} itself", pool.workload.reference());
        }
        plan.warn(Concern::InitContainerKept, format!("Init {fact}."));
    }

    let mut pulled: Vec<&str> = before.iter().map(image_of).collect();
    for absent in settings.remove_images.iter().filter(|image| !among(&pulled, image)) {
        let present = if pulled.is_empty() { "nothing".into() } else { pulled.join(", ") };
        plan.warn(
            Concern::ImageNotPrepulled,
            format!("{absent} is not pre-pulled, so it is not removed. The pool pulls {present}."),
        );
    }
    let mut lacking = Vec::new();
    for image in settings.images.iter().chain(&settings.add_images) {
        lacking.extend((!among(&pulled, image)).then_some(image));
        pulled.push(image);
    }
    let mut lacking = lacking.into_iter();
    // A container whose image goes takes a new one, so that it keeps its settings.
    let reuse = |mut container: Value| {
        if is_prepull(&container) && is_unwanted(&container) {
            container["image"] = lacking.next()?.as_str().into();
            if matches!(errand_of(&container), Errand::ImageNoOp | Errand::Unstated) {
                (container["command"], container["args"]) = (containers::no_op(), Value::Null);
            }
            return Some(containers::tidy(container));
        }
        Some(container)
    };
    let mut after: Vec<Value> = before.iter().cloned().filter_map(reuse).collect();
    let is_free = |name: &String| pool.spec().all_containers().all(|container| container.name != *name);
    for (image, name) in lacking.zip((1..).map(|number| format!("pull-{number}")).filter(is_free)) {
        let mut puller = containers::puller(snapshot, &name, image);
        // A quota may insist on requests.
        let model = before.iter().find(|it| is_prepull(it)).or(before.first());
        puller["resources"] = model.map_or(json!({}), |model| model["resources"].clone());
        after.push(puller);
    }

    let kept: Vec<&str> = after.iter().map(image_of).collect();
    for image in before.iter().map(image_of).filter(|image| !among(&kept, image)) {
        let users = snapshot.aside(|| users_of(snapshot, pool, image)).known_part();
        if !users.is_empty() {
            let users = text::some_of(&users);
            plan.warn(
                Concern::ImageStillUsed,
                format!("{image} is still used by {users}, which will start cold on new nodes."),
            );
        }
    }
    if after != before {
        spec["initContainers"] = if after.is_empty() { Value::Null } else { after.into() };
    }
    Ok(())
}

/// The templates and Workspaces, stopped ones too, that name the image and could run on the pool's nodes.
fn users_of(snapshot: &Snapshot, pool: &Pool, image: &str) -> Known<Vec<String>> {
    let (templates, workspaces) = (snapshot.all::<WorkspaceTemplate>(), snapshot.all::<Workspace>());
    let nodes = pool.nodes(snapshot)?;
    let is_here = |spec: PodSpec| nodes.is_empty() || nodes.iter().any(|node| affinity::matches(&spec, node));
    let offers = |it: &&WorkspaceTemplate| {
        among(&[&it.spec.default_image], image) || among(&it.spec.allowed_images, image)
    };
    let templates = templates?.into_iter().filter(|it| offers(it) && is_here(it.pod_spec()));
    let workspaces =
        workspaces?.into_iter().filter(|it| among(&[&it.spec.image], image) && is_here(it.spec.pod_spec()));
    let templates = templates.map(|it| format!("WorkspaceTemplate {}", it.metadata.path()));
    Ok(templates.chain(workspaces.map(|it| format!("Workspace {}", it.metadata.path()))).collect())
}
