//! What a scrape or a store has done to the series' labels.

use anyhow::ensure;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use anyhow::{Result, bail};

use super::client::{Client, Query, Steps};
use super::grid::Sources;
use crate::snapshot::history::Seconds;
use crate::text;

/// These differ between the shards of one cluster's kube-state-metrics, which also have other nodes each.
const OF_A_SHARD: [&str; 5] = ["instance", "pod", "pod_name", "shard", "uid"];

/// The names of the series' own labels. Without `honor_labels`, a scrape moves those that clash with its own.
pub struct Names {
    pub namespace: String,
    pub pod: String,
    pub node: String,
    pub container: String,
    pub uid: String,
    pub has_uid: bool,
}

impl Names {
    pub fn read(client: &Client, sources: &Sources) -> Result<Self> {
        let mut found = BTreeSet::new();
        let some = format!("topk(20, {})", client.select("kube_pod_info", ""));
        client.ask([Query { text: some, steps: Steps::at(busiest(sources)) }], |series| {
            found.extend(series.metric.keys().cloned())
        })?;
        let is_moved = |name: &str| found.contains(&format!("exported_{name}"));
        let name = |name: &str, is_moved: bool| format!("{}{name}", if is_moved { "exported_" } else { "" });
        let [namespace, pod, node, uid] =
            ["namespace", "pod", "node", "uid"].map(|it| name(it, is_moved(it)));
        // This series has no container of its own.
        let container = name("container", is_moved("namespace") && found.contains("container"));
        Ok(Self { namespace, pod, node, container, uid, has_uid: found.is_empty() || found.contains("uid") })
    }
}

/// A series that is dropped at the scrape would read as no start, or as no warm one.
pub fn refuse_missing_series(client: &Client, sources: &Sources, periods: &[Steps]) -> Result<()> {
    const NEEDED: [&str; 6] = [
        "kube_node_created",
        "kube_pod_info",
        "kube_pod_created",
        "kube_pod_container_info",
        "kube_pod_container_state_started",
        "kube_pod_container_resource_requests",
    ];
    let mut missing = BTreeSet::from(NEEDED.map(String::from));
    let named = |metric: &str, Query { text, steps }| Query {
        text: format!("label_replace({text},\"is\",\"{metric}\",\"\",\"\")"),
        steps,
    };
    let now = NEEDED.map(|it| {
        named(
            it,
            Query { text: format!("count({})", client.select(it, "")), steps: Steps::at(busiest(sources)) },
        )
    });
    client.ask(now, |series| _ = missing.remove(series.label("is")))?;
    let ever = Vec::from_iter(missing.iter().flat_map(|it| {
        periods.iter().map(|period| named(it, client.over(period.whole(), "count", it, "", "")))
    }));
    client.ask(ever, |series| _ = missing.remove(series.label("is")))?;
    ensure!(
        missing.is_empty(),
        "it lacks {} of kube-state-metrics; let the scrape keep that",
        text::joined(missing, ", ")
    );
    Ok(())
}

/// A time at which the most sources were scraped, and went on being.
fn busiest(sources: &Sources) -> Seconds {
    let mut counts = BTreeMap::<Seconds, usize>::new();
    for steps in sources.values() {
        steps.iter().take((steps.len() - 1).max(1)).for_each(|end| *counts.entry(*end).or_default() += 1);
    }
    counts.into_iter().max_by_key(|(_, count)| *count).map_or(0, |(end, _)| end)
}

/// Each as the value of a `--match`.
#[derive(Debug)]
pub struct SeveralClusters(Vec<String>);

impl fmt::Display for SeveralClusters {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "it holds several clusters ({}); choose this one with --match", text::some_of(&self.0))
    }
}

/// Replicas report the same nodes, and clusters do not, unless their nodes have the same names.
pub fn refuse_several_clusters(client: &Client, sources: &Sources) -> Result<()> {
    let mut values = BTreeMap::<&str, BTreeMap<&str, BTreeSet<String>>>::new();
    for name in sources.keys().flat_map(BTreeMap::keys).filter(|it| !OF_A_SHARD.contains(&it.as_str())) {
        values.insert(
            name,
            sources.keys().map(|it| (it.get(name).map_or("", String::as_str), BTreeSet::new())).collect(),
        );
    }
    values.retain(|_, values| values.len() > 1);
    let query = Query { text: client.select("kube_node_info", ""), steps: Steps::at(busiest(sources)) };
    client.ask((!values.is_empty()).then_some(query), |series| {
        let node = series.metric.get("exported_node").map_or(series.label("node"), String::as_str);
        for (name, values) in &mut values {
            values.get_mut(series.label(name)).map(|nodes| nodes.insert(node.into()));
        }
    })?;
    let separates = |(name, values): &(&&str, &BTreeMap<&str, BTreeSet<String>>)| {
        let (named, mut nodes) =
            (values.keys().filter(|it| !it.is_empty()), values.values().filter(|it| !it.is_empty()));
        (name.contains("cluster") && named.count() > 1)
            || nodes.next().is_some_and(|first| nodes.any(|it| it.is_disjoint(first)))
    };
    if let Some((name, values)) = values
        .iter()
        .filter(separates)
        .min_by_key(|(name, values)| (!name.contains("cluster"), values.contains_key("")))
    {
        let choices = Vec::from_iter(values.keys().map(|value| format!("{name}={value}")));
        bail!(SeveralClusters(choices));
    }
    Ok(())
}
