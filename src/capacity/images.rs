//! Whether a node has an image, from its image list and from the pods on it.

use serde::Serialize;

use crate::objects::{Container, ContainerStatus, Image, Node, NodeImage, Pod, SignedDuration, Timestamp};

/// The kubelet reports at most this many images, with at most this many names each.
const LISTED_IMAGES: usize = 50;
const LISTED_NAMES: usize = 5;
/// The list is refreshed every 30 seconds and posted 10 seconds later. The rest allows for clocks.
const LIST_DELAY: SignedDuration = SignedDuration::from_secs(90);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Presence {
    NotNeeded,
    Present,
    Unknown,
    Absent,
}

/// What is known of an image on a node, from best to worst.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ImageState {
    Present,
    Unknown,
    Pulling {
        since: Option<Timestamp>,
    },
    NeverPulled,
    /// A pod pulled it, and the node has since removed it.
    Evicted,
    Failed(String),
}

impl ImageState {
    pub fn presence(&self) -> Presence {
        match self {
            Self::Present => Presence::Present,
            Self::Unknown => Presence::Unknown,
            _ => Presence::Absent,
        }
    }
}

pub fn state_on(node: &Node, pods: &[&Pod], reference: &str, now: Timestamp) -> ImageState {
    let image = Image::new(reference);
    let listed = &node.status.images;
    let lists = |image| listed.iter().flat_map(NodeImage::names).any(|name| Image::new(name) == image);
    if lists(image) {
        return ImageState::Present;
    }
    let may_hide_it = |names: &[String]| {
        names.len() >= LISTED_NAMES && names.iter().any(|name| Image::new(name).shares_repository(image))
    };
    let list_is_whole =
        (1..LISTED_IMAGES).contains(&listed.len()) && !listed.iter().any(|entry| may_hide_it(entry.names()));

    let (mut pulled_once, mut pulling, mut failed) = (false, None, None);
    for pod in pods.iter().filter(|pod| pod.is_bound()) {
        for container in pod.spec.all_containers().filter(|container| Image::new(&container.image) == image) {
            match pod.status.container(&container.name).filter(|status| status.has_started()) {
                // The kubelet writes this for a container that it has lost or never started, as in an eviction.
                Some(status)
                    if status.state.terminated.as_ref().is_some_and(|it| it.finished_at.get().is_none()) => {}
                Some(status) => {
                    let ended = status.state.terminated.as_ref().and_then(|state| state.finished_at.get());
                    let not_yet_listed = ended.is_none_or(|ended| now.duration_since(ended) < LIST_DELAY);
                    if not_yet_listed || !list_is_whole || lists(Image::new(&status.image_id)) {
                        return ImageState::Present;
                    }
                    pulled_once = true;
                }
                None if !pod.is_active() => {}
                None => match pull_obstacle(pod, container) {
                    Some(obstacle) => failed = Some(ImageState::Failed(obstacle)),
                    None if pod.status.phase == "Running" => pulled_once = true,
                    None => {
                        let since = pod.status.start_time.get().or(pod.metadata.creation_timestamp.get());
                        pulling = Some(ImageState::Pulling { since });
                    }
                },
            }
        }
    }
    let otherwise = match (list_is_whole, pulled_once) {
        (false, _) => ImageState::Unknown,
        (true, true) => ImageState::Evicted,
        (true, false) => ImageState::NeverPulled,
    };
    pulling.or(failed).unwrap_or(otherwise)
}

/// Init containers run in turn, so one that fails also keeps the later images from being pulled.
fn pull_obstacle(pod: &Pod, container: &Container) -> Option<String> {
    pod.status.container(&container.name).and_then(ContainerStatus::pull_error).or_else(|| {
        let failing = |status: &ContainerStatus| {
            Some(format!("init container {} fails with {}", status.name, status.failure()?))
        };
        pod.status.init_container_statuses.iter().find_map(failing)
    })
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, from_value, json};

    use super::*;

    fn state(listed: &[Vec<String>], init_statuses: Option<Value>) -> ImageState {
        let images: Vec<Value> = listed.iter().map(|names| json!({"names": names})).collect();
        let node = from_value(json!({"status": {"images": images}})).unwrap();
        let pod = init_statuses.map(|statuses| {
            let init = json!([{"name": "first", "image": "other"}, {"name": "pull", "image": "lab:1"}]);
            let spec = json!({"nodeName": "n", "initContainers": init});
            from_value(json!({"spec": spec, "status": {"initContainerStatuses": statuses}})).unwrap()
        });
        state_on(&node, &Vec::from_iter(&pod), "lab:1", "2027-01-01T12:00:00Z".parse().unwrap())
    }

    #[test]
    fn weighs_the_list_against_the_pods() {
        let others = |count| (0..count).map(|index| vec![format!("other:{index}")]).collect::<Vec<_>>();
        let pull = |state: Value| {
            Some(json!([{"name": "pull", "state": state, "imageID": "docker.io/library/lab@sha256:a"}]))
        };
        let done = |at: &str| pull(json!({"terminated": {"finishedAt": format!("2027-01-01T{at}Z")}}));
        let waiting = |reason: &str| pull(json!({"waiting": {"reason": reason}}));
        let behind_a_crash =
            Some(json!([{"name": "first", "state": {"waiting": {"reason": "CrashLoopBackOff"}}}]));
        let five_names = vec![(0..5).map(|index| format!("lab:v{index}")).collect()];

        for (listed, statuses, expected) in [
            (vec![vec!["docker.io/library/lab:1".into()]], waiting("ErrImagePull"), ImageState::Present),
            (others(3), None, ImageState::NeverPulled),
            (others(0), None, ImageState::Unknown),
            (others(50), None, ImageState::Unknown),
            (five_names, None, ImageState::Unknown),
            (others(50), done("08:00:00"), ImageState::Present),
            (others(3), done("11:59:40"), ImageState::Present),
            (others(3), done("08:00:00"), ImageState::Evicted),
            (vec![vec!["lab@sha256:a".into()]], done("08:00:00"), ImageState::Present),
            (others(50), waiting("PodInitializing"), ImageState::Pulling { since: None }),
            (others(3), Some(json!([])), ImageState::Pulling { since: None }),
            (others(50), waiting("ImagePullBackOff"), ImageState::Failed("ImagePullBackOff".into())),
            (
                others(3),
                behind_a_crash,
                ImageState::Failed("init container first fails with CrashLoopBackOff".into()),
            ),
        ] {
            assert_eq!(state(&listed, statuses.clone()), expected, "{} images, {statuses:?}", listed.len());
        }
    }
}
