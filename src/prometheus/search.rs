//! Finds a Prometheus among the cluster's Services.

use crate::objects::{Kind, ObjectRef, Service};
use crate::scheduling::authorization::review_access;
use crate::snapshot::{Known, PastGap, Scope, Snapshot};

const MOST_TRIED: usize = 4;

pub struct Found {
    pub service: ObjectRef,
    pub port: u16,
    pub is_secure: bool,
}

/// The namespaces that administrators and distributions create for monitoring.
const MONITORING_NAMESPACES: [&str; 10] = [
    "monitoring",
    "prometheus",
    "observability",
    "kube-system",
    "thanos",
    "victoria-metrics",
    "kube-prometheus-stack",
    "prometheus-system",
    "openshift-monitoring",
    "cattle-monitoring-system",
];

/// Lists the Services that look like a Prometheus, the likeliest first.
///
/// Anyone can name a Service, and its answers end in suggested commands. So it must be in a monitoring namespace,
/// or beside a workload that may list all pods, as a Prometheus of the whole cluster does.
pub fn candidates(snapshot: &Snapshot) -> Known<Vec<Found>> {
    let is_usual = |namespace: &str| MONITORING_NAMESPACES.contains(&namespace);
    let sees_cluster = |namespace: &str| {
        let kinds = [Kind::Deployment, Kind::StatefulSet];
        let workloads =
            kinds.map(|kind| snapshot.workloads(kind, Scope::within(namespace)).known_part()).concat();
        let review =
            |workload| review_access(snapshot, workload, "list", &ObjectRef::new(Kind::Pod, "", ""), "");
        Vec::from_iter(workloads.iter().map(review)).contains(&Ok(true))
    };
    let mut found =
        Vec::from_iter(snapshot.all::<Service>()?.into_iter().filter_map(|it| Some((rank(it)?, it))));
    found.retain(|(_, service)| {
        is_usual(&service.metadata.namespace) || sees_cluster(&service.metadata.namespace)
    });
    found.sort_by_key(|(rank, it)| (!is_usual(&it.metadata.namespace), *rank, it.metadata.path()));
    let with_port = |(_, service): (_, &Service)| {
        let ports = &service.spec.ports;
        let is_web = |name: &str| matches!(name, "web" | "http-web" | "http" | "https");
        let port = ports
            .iter()
            .find(|it| it.port == 9090)
            .or(ports.iter().find(|it| is_web(&it.name)))
            .or(ports.first())?;
        let is_secure = port.name == "https" || port.port == 443;
        Some(Found { service: ObjectRef::of(Kind::Service, &service.metadata), port: port.port, is_secure })
    };
    Ok(found.into_iter().filter_map(with_port).take(MOST_TRIED).collect())
}

/// Thanos comes first, since it keeps more than the Prometheus beside it.
fn rank(service: &Service) -> Option<usize> {
    let name = format!("-{}", service.metadata.name);
    let endings = [
        "-thanos-query",
        "-thanos-querier",
        "-prometheus",
        "-prometheus-server",
        "-prometheus-k8s",
        "-prometheus-operated",
    ];
    let is_labelled = service.metadata.label("app.kubernetes.io/name") == Some("prometheus")
        && service.spec.ports.iter().any(|it| it.port == 9090);
    let is_other =
        is_labelled || name.starts_with("-vmsingle-") || name.ends_with("-victoria-metrics-single-server");
    endings.iter().position(|it| name.ends_with(it)).or(is_other.then_some(endings.len()))
}
