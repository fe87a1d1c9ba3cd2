//! Whether the right images are on the nodes.

use crate::capacity::room::Room;
use crate::capacity::served;
use crate::capacity::spaces::Alike;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use serde_json::json;

use super::exam::{Exam, Fault, Verdict, applies_if, found, names};
use crate::capacity::blueprint::resolve_image;
use crate::capacity::hindrance::Hindrance;
use crate::capacity::images::{self, ImageState};
use crate::capacity::node_state::Judged;
use crate::capacity::remedy::{self, Fix};
use crate::capacity::supply::NODE_ARRIVAL;
use crate::capacity::warm_starts::Capacity;
use crate::capacity::{pending, refusal, zones};
use crate::objects::{ContainerStatus, Image, Kind, Node, Pod, PodSpec, Workload};
use crate::pool::Pool;
use crate::scheduling::priority::Priority;
use crate::scheduling::{self, daemons, fit, owner, requests};
use crate::snapshot::{Known, PastGap, Scope};
use crate::text;

pub fn pull_failed<'a>(exam: &Exam<'a>, Capacity { pool, .. }: &Capacity<'a>) -> Verdict {
    let mut failures = BTreeMap::<&str, (String, Vec<&str>, &str)>::new();
    for pod in pool.pulling_pods(exam.snapshot)? {
        for container in pod.spec.all_containers() {
            if let Some(failure) = pod.status.container(&container.name).and_then(ContainerStatus::failure) {
                failures
                    .entry(&container.image)
                    .or_insert((failure, Vec::new(), &pod.metadata.name))
                    .1
                    .push(&pod.spec.node_name);
            }
        }
    }
    found(failures.into_iter().map(|(image, (failure, nodes, pod))| {
        let message = format!("The container of {image} fails on {} with {failure}", text::some_of(&nodes));
        let describe = exam.kubectl(["describe", "pod", pod, "-n", pool.namespace()]);
        Fault::with_advice(pool.workload.reference(), message, format!("Check the image's name, the nodes' access to its registry, and the command; see `{describe}`."))
    }))
}

/// For each pre-pulled image, the nodes on which it is in a state that `describe` has words for.
fn nodes_by_image<'a>(
    exam: &Exam<'a>,
    capacity: &Capacity<'a>,
    describe: impl Fn(&Node, ImageState) -> Option<String>,
) -> Known<Vec<(&'a str, Vec<String>)>> {
    let nodes = exam.judged(capacity)?;
    let described = |image| {
        let state = |judged: &Judged| {
            Some(images::state_on(judged.node, &judged.room.as_ref().ok()?.pods, image, exam.snapshot.now()))
        };
        (image, nodes.iter().filter_map(|judged| describe(judged.node, state(judged)?)).collect::<Vec<_>>())
    };
    Ok(capacity
        .pool
        .prepulled_images(exam.snapshot)?
        .into_iter()
        .map(described)
        .filter(|(_, nodes)| !nodes.is_empty())
        .collect())
}

pub fn pull_slow<'a>(exam: &Exam<'a>, capacity: &Capacity<'a>) -> Verdict {
    let pulls = nodes_by_image(exam, capacity, |node, state| {
        let ImageState::Pulling { since } = state else { return None };
        let since = since.map(|since| {
            format!(" (since {since}, {})", text::span(exam.snapshot.now().duration_since(since)))
        });
        Some(format!("{}{}", node.name(), since.unwrap_or_default()))
    })?;
    found(pulls.into_iter().map(|(image, nodes)| {
        let message = format!("{image} is still being pulled on {}.", text::some_of(&nodes));
        Fault::with_advice(
            capacity.pool.workload.reference(),
            message,
            "None needed, unless it takes far longer than usual.",
        )
    }))
}

pub fn evicted<'a>(exam: &Exam<'a>, capacity: &Capacity<'a>) -> Verdict {
    let pool = capacity.pool;
    let mut pods = pool.pulling_pods(exam.snapshot)?;
    pods.retain(|pod| !pod.spec.init_containers.is_empty());
    let holds = |node: &Node| pods.iter().any(|pod| pod.spec.node_name == node.name());
    let evictions = nodes_by_image(exam, capacity, |node, state| {
        (state == ImageState::Evicted && holds(node)).then(|| node.name().into())
    })?;
    found(evictions.into_iter().map(|(image, nodes)| {
        let message = format!("{image} was pulled but has since been removed from {}, as happens above 85% disk use. New pods pull it again.", text::some_of(&nodes));
        let stale = pods.iter().filter(|pod| nodes.contains(&pod.spec.node_name)).map(|pod| pod.metadata.name.as_str());
        Fault::with_command(pool.workload.reference(), message, exam.kubectl(["delete", "pod", "-n", pool.namespace()].into_iter().chain(stale)))
    }))
}

pub fn puller_down<'a>(exam: &Exam<'a>, Capacity { pool, .. }: &Capacity<'a>) -> Verdict {
    let (snapshot, mut faults) = (exam.snapshot, Vec::new());
    let mut pullers = pool.pullers(snapshot)?;
    pullers.retain(|it| it.kind == Kind::DaemonSet);
    applies_if(!pullers.is_empty())?;
    for puller in pullers {
        let (pods, object, class) =
            (owner::pods_of(snapshot, &puller)?, puller.reference(), &puller.spec().priority_class_name);
        let mut bare = pool.nodes(snapshot)?;
        bare.retain(|node| {
            daemons::starts_on(puller.spec(), node)
                && !pods.iter().any(|pod| pod.is_active() && pod.spec.node_name == node.name())
        });
        let lead = format!(
            "It has no pod on {}, which will not get its images",
            names(&bare, |node| node.name().into())
        );
        let is_stuck = |pod: &&Pod| {
            pending::schedulers_word(pod).is_some() || pending::silent_scheduler(snapshot, pod).is_some()
        };
        if Priority::admitted(class, &snapshot.all()?).is_none() {
            let fix =
                exam.patch(&object, &json!({"spec": {"template": {"spec": {"priorityClassName": null}}}}));
            faults.push(Fault::with_command(object, format!("Its PriorityClass {class} does not exist, so its pods are refused and new nodes get no image."), fix));
        } else if bare.is_empty() {
            continue;
        } else if let Some(pod) = pending::unscheduled(&pods).into_iter().find(is_stuck) {
            let message = format!(
                "{lead}. Pod {} is Pending: {}.",
                pod.metadata.name,
                pending::explain(snapshot, None, pod)
            );
            faults.push(Fault::with_advice(object, message, "Remove its requests, or give it a class above the placeholders', so that it fits beside them."));
        } else if let Some(refusal) = refusal::last_reported(snapshot, &puller)? {
            let fix =
                remedy::of(snapshot, Some(pool), pool.namespace(), &Hindrance::Refused(refusal.clone()));
            faults.push(Fault::with_fix(object, format!("{lead}. Its pods are refused: {refusal}"), fix));
        }
    }
    found(faults)
}

/// Whether a pool or a DaemonSet pulls the image on one of these nodes.
fn is_pulled_on(exam: &Exam, nodes: &[&Node], image: &str) -> Known<bool> {
    let is_it = |other: &str| Image::new(other) == Image::new(image);
    let reaches = |puller: &PodSpec| nodes.iter().any(|node| scheduling::suits(puller, node));
    let by_pool = |pool: &Pool| {
        reaches(pool.spec()) && pool.prepulled_images(exam.snapshot).known_part().into_iter().any(is_it)
    };
    let by_set =
        |set: &Workload| reaches(set.spec()) && set.spec().all_containers().any(|it| is_it(&it.image));
    Ok(exam.view.pools.all.iter().any(by_pool)
        || exam.snapshot.workloads(Kind::DaemonSet, Scope::all())?.iter().any(by_set))
}

/// The starts and the groups of Workspaces that have one image.
#[derive(Default)]
struct Users<'a> {
    starts: BTreeSet<String>,
    spaces: Vec<&'a Alike<'a>>,
    /// The pod of one of them.
    example: PodSpec,
}

impl Users<'_> {
    fn like(example: &PodSpec) -> Self {
        Self { example: example.clone(), ..Self::default() }
    }

    fn names(&self) -> Vec<String> {
        let spaces = self.spaces.iter().flat_map(|it| &it.members).map(|it| it.start_name());
        self.starts.iter().cloned().chain(spaces).collect()
    }

    fn includes(&self, others: &Self) -> bool {
        self.starts.is_superset(&others.starts)
            && others.spaces.iter().all(|it| self.spaces.iter().any(|own| std::ptr::eq(*own, *it)))
    }
}

/// Of each image that runs on the pool's nodes.
fn users_by_image<'a>(exam: &Exam<'a>, capacity: &Capacity<'a>) -> Known<BTreeMap<String, Users<'a>>> {
    let (spaces, mut users) = (zones::spaces(exam.view, capacity.pool), BTreeMap::<String, Users>::new());
    for start in
        capacity.served()?.iter().chain(&capacity.others).map(|it| &it.start).filter(|it| it.source.is_some())
    {
        for image in &start.images {
            users
                .entry(image.clone())
                .or_insert_with(|| Users::like(&start.spec))
                .starts
                .insert(start.name());
        }
    }
    for group in spaces? {
        if let Some(image) = &group.image {
            let image = resolve_image(exam.view, image).unwrap_or_else(|unresolved| unresolved);
            users.entry(image).or_insert_with(|| Users::like(&group.spec)).spaces.push(group);
        }
    }
    Ok(users)
}

/// One pool is enough to pull an image: of those that share nodes, the one that would serve its users best.
fn is_left_to_another<'a>(exam: &Exam<'a>, own: &Capacity<'a>, image: &str, users: &Users<'a>) -> bool {
    let rank = |it: &Capacity<'a>| served::closeness(exam.snapshot, it.pool, &users.example);
    let covers =
        |it: &&Capacity<'a>| it.seen.iter().any(|node| own.seen.iter().any(|own| std::ptr::eq(*own, *node)));
    exam.capacities.iter().filter(covers).filter(|it| rank(it) > rank(own)).any(|other| {
        users_by_image(exam, other).known_part().get(image).is_some_and(|theirs| theirs.includes(users))
    })
}

pub fn not_prepulled<'a>(exam: &Exam<'a>, capacity: &Capacity<'a>) -> Verdict {
    let (pool, nodes) = (capacity.pool, capacity.nodes()?);
    let (users, prepulled) = (users_by_image(exam, capacity), pool.prepulled_images(exam.snapshot));
    let mut users = users?;
    applies_if(!users.is_empty())?;
    // Pre-pulling an image that cannot be pulled would stop the placeholders.
    for user in crate::capacity::users::of(exam.view, capacity)? {
        if let Some(Hindrance::PullFailed { image, .. }) = user.wait?.causes.first() {
            users.remove(image);
        }
    }
    let (prepulled, mut faults) = (prepulled?, Vec::new());
    for (image, users) in users {
        let is_bare = !image.contains('/') && resolve_image(exam.view, &image).is_err();
        let is_it = |it: &&str| {
            Image::new(it) == Image::new(&image)
                || (is_bare && Image::new(it).is_mirror_of(Image::new(&image)))
        };
        if prepulled.iter().any(is_it)
            || is_pulled_on(exam, nodes, &image)?
            || is_left_to_another(exam, capacity, &image, &users)
        {
            continue;
        }
        let message = format!(
            "It runs on the nodes of {}, but nothing pre-pulls its image {image}, so it starts cold on any node that has not run it.",
            pool.path()
        );
        let fix = remedy::add_image(exam.snapshot, pool, &image);
        faults.push(Fault::with_fix(text::some_of(&users.names()), message, fix));
    }
    found(faults)
}

pub fn not_coming<'a>(exam: &Exam<'a>, capacity: &Capacity<'a>) -> Verdict {
    let (snapshot, pool) = (exam.snapshot, capacity.pool);
    applies_if(!pool.is_paused() && pool.workload.replicas() > 0)?;
    let pulling = pool.pulling_pods(snapshot)?;
    // A placeholder that has no node yet may be about to land on a new one.
    let is_expected = |node: &Node| {
        pulling.iter().any(|pod| {
            pod.spec.node_name == node.name()
                || (!pod.is_bound() && !snapshot.is_older(node.metadata.creation_timestamp, NODE_ARRIVAL))
        })
    };
    let roomy = capacity
        .served()?
        .iter()
        .flat_map(|it| &it.judged)
        .filter(|it| it.fits.as_ref().is_ok_and(|fits| *fits > 0));
    let roomy: BTreeSet<&str> = roomy.map(|it| it.node.name()).collect();
    // An image that no start has yet counts too: it is the one being rolled out.
    let (images, nodes): (Vec<_>, Vec<_>) = nodes_by_image(exam, capacity, |node, state| {
        (matches!(state, ImageState::NeverPulled | ImageState::Evicted)
            && !is_expected(node)
            && roomy.contains(node.name()))
        .then(|| node.name().into())
    })?
    .into_iter()
    .unzip();
    let nodes = Vec::from_iter(BTreeSet::from_iter(nodes.concat()));
    // The scheduler favours the nodes that have the images, so those that lack them come last.
    let (size, rooms) = (requests::of_spec(pool.spec()), exam.view.suited(pool.spec())?);
    let is_vacant = |(node, room): &&(&Node, Rc<Room>)| {
        scheduling::is_open_to(pool.spec(), node)
            && fit::count(&room.free(), &size) > 0
            && room.occupants.iter().all(|it| exam.view.pools.owner_of(it.pod) != Some(pool))
    };
    let vacancies = rooms.iter().filter(is_vacant).count().max(nodes.len());
    found((!nodes.is_empty()).then(|| {
        let message = format!(
            "{} room for a start, but not {}, and no placeholder of this pool to pull it: {}.",
            if nodes.len() == 1 { "This node has" } else { "These nodes have" },
            images.join(" or "),
            text::some_of(&nodes)
        );
        let more = format!("--replicas={}", pool.workload.replicas().saturating_add(vacancies as i32));
        let fix = match pool.is_one_per_node() {
            true if pool.config.may_have_schedule() => Fix::Edit(format!(
                "Give these hours more in `{}`, so that each gets a placeholder.",
                exam.warmpool(["schedule", &pool.path()])
            )),
            true => Fix::Edit(format!(
                "Run `{}`, and scale back once it is warm.",
                exam.warmpool(["scale", &pool.path(), &more, "--wait"])
            )),
            false => {
                Fix::Command(exam.kubectl(["cordon"].into_iter().chain(nodes.iter().map(String::as_str))))
            }
        };
        Fault::with_fix(pool.workload.reference(), message, fix)
    }))
}
