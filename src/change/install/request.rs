//! What `install` is asked for, and its defaults.

use crate::objects::{Resources, Selector};
use crate::pool::names::StartName;
use crate::pool::record::{Install, InstallFlag};

pub const NAMESPACE: &str = "overprovisioning";
pub const CLASS: &str = "warmpool-placeholder";
pub const REPLICAS: i32 = 2;
/// How far above its floor a pool may grow.
pub const GROWTH: i32 = 3;
/// Any ratio of 2 or more lets a pool shrink, since each placeholder keeps one node.
pub const NODES_PER_REPLICA: f64 = 4.0;

/// What is `None` or empty is derived from the cluster, or has a default.
#[derive(Clone, Debug, Default)]
pub struct Request {
    pub name: String,
    pub namespace: String,
    pub nodepool: Option<String>,
    pub selector: Option<Selector>,
    pub zones: Vec<String>,
    pub starts: Vec<StartName>,
    pub requests: Option<Resources>,
    pub images: Vec<String>,
    pub pull_secrets: Vec<String>,
    pub replicas: Option<i32>,
    pub max: Option<i32>,
    pub nodes_per_replica: Option<f64>,
    pub priority: Option<i32>,
    pub no_cpa: bool,
    pub pause_image: Option<String>,
    pub cpa_image: Option<String>,
    pub force: bool,
    pub wait: bool,
}

impl Request {
    pub fn replicas(&self) -> i32 {
        self.replicas.unwrap_or(REPLICAS.min(self.max.unwrap_or(REPLICAS)).max(self.zones.len() as i32))
    }

    pub fn record(&self) -> Install {
        fn one(value: &Option<impl ToString>) -> Vec<String> {
            value.iter().map(ToString::to_string).collect()
        }
        Install::new([
            (InstallFlag::Nodepool, one(&self.nodepool)),
            (InstallFlag::Selector, one(&self.selector)),
            (InstallFlag::Zones, self.zones.clone()),
            (InstallFlag::For, self.starts.iter().map(ToString::to_string).collect()),
            (InstallFlag::Requests, one(&self.requests.as_ref().map(Resources::to_flag))),
            (InstallFlag::Image, self.images.clone()),
            (InstallFlag::ImagePullSecret, self.pull_secrets.clone()),
            (InstallFlag::Replicas, one(&self.replicas)),
            (InstallFlag::Max, one(&self.max)),
            (InstallFlag::NodesPerReplica, one(&self.nodes_per_replica)),
            (InstallFlag::Priority, one(&self.priority)),
            (InstallFlag::NoCpa, one(&self.no_cpa.then_some(true))),
            (InstallFlag::PauseImage, one(&self.pause_image)),
            (InstallFlag::CpaImage, one(&self.cpa_image)),
        ])
    }
}
