//! The lives of the nodes that starts and placeholders ran on.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;

use super::client::{Query, Series, Steps, among, quoted};
use super::labels::Names;
use super::reading::{PER_NODE, Reading};
use crate::snapshot::history::{HOUR, PastNode, Seconds, Size};

/// For so many sizes of node it is read what DaemonSets take. Those of a further size are taken to have none.
const SIZES: usize = 12;

pub struct Lives {
    pub nodes: Vec<PastNode>,
    /// For each period, matchers for the nodes that lived in it.
    pub by_period: Vec<(Steps, String)>,
}

impl Lives {
    pub fn read(reading: &Reading, hosts: &BTreeSet<String>) -> Result<Self> {
        let Reading { client, grid, names: Names { node, .. } } = reading;
        let by_node = &format!("by ({node})");
        let mut living = BTreeMap::<Seconds, BTreeSet<String>>::new();
        client.ask(
            grid.periods
                .iter()
                .map(|period| client.over(period.whole(), "max", "kube_node_created", "", by_node)),
            |series| {
                let known = hosts.get(series.label("node"));
                series.points().for_each(|(end, _)| living.entry(end).or_default().extend(known.cloned()));
            },
        )?;
        let matchers = |period: Steps| {
            among(node, living.get(&period.last).into_iter().flatten())
                .into_iter()
                .map(move |it| (period, it))
        };
        let by_period = Vec::from_iter(grid.periods.iter().copied().flat_map(matchers));
        let ask =
            |steps: fn(Steps) -> Steps, function, metric, grouping: &str, take: &mut dyn FnMut(&Series)| {
                client.ask(
                    by_period.iter().map(|(period, nodes)| {
                        client.over(steps(*period), function, metric, nodes, grouping)
                    }),
                    take,
                )
            };

        // A life is a name and a time of creation. Each has its last step, and then the scrapes in that.
        let mut lives = BTreeMap::<String, BTreeMap<Seconds, (Seconds, f64)>>::new();
        ask(|period| period, "max", "kube_node_created", by_node, &mut |series| {
            let own = lives.entry(series.label("node").into()).or_default();
            own.extend(series.points().map(|(end, created)| (created as Seconds, (end, 0.0))));
        })?;
        ask(|period| period, "count", "kube_node_created", by_node, &mut |series| {
            for last in lives.get_mut(series.label("node")).into_iter().flat_map(BTreeMap::values_mut) {
                *last = series.points().rfind(|(end, _)| *end == last.0).unwrap_or(*last);
            }
        })?;
        let mut amounts = BTreeMap::<String, BTreeMap<String, f64>>::new();
        ask(
            Steps::whole,
            "max",
            "kube_node_status_allocatable",
            &format!("by ({node},resource)"),
            &mut |series| {
                amounts
                    .entry(series.label("node").into())
                    .or_default()
                    .insert(series.label("resource").into(), series.value());
            },
        )?;
        let (mut types, label) =
            (BTreeMap::<String, String>::new(), "label_node_kubernetes_io_instance_type");
        ask(Steps::whole, "max", "kube_node_labels", &format!("by ({node},{label})"), &mut |series| {
            types.extend(series.metric.get(label).map(|it| (series.label("node").into(), it.clone())));
        })?;

        let mut nodes = Vec::new();
        for (name, own) in lives {
            let amounts = amounts.get(&name).into_iter().flatten();
            let allocatable =
                amounts.fold(Size::default(), |sum, (resource, amount)| sum + Size::of(resource, *amount));
            nodes.extend(own.into_iter().map(|(created, last)| PastNode {
                instance_type: types.get(&name).cloned(),
                gone: grid.end(created, last),
                daemons: Size::default(),
                name: name.clone(),
                created,
                allocatable,
            }));
        }
        add_daemons(reading, &mut nodes)?;
        Ok(Self { nodes, by_period })
    }
}

/// From one node of each size, late in its life. Their pods' series would be most of all that is read.
fn add_daemons(Reading { client, names, .. }: &Reading, nodes: &mut [PastNode]) -> Result<()> {
    let Names { node, uid, container, .. } = names;
    let kind = |it: &PastNode| (it.allocatable.milli_cpu, it.allocatable.accelerators);
    let mut samples = BTreeMap::new();
    for past in nodes.iter() {
        let longest: &mut &PastNode = samples.entry(kind(past)).or_insert(past);
        *longest = std::cmp::max_by_key(*longest, past, |it| (it.gone - it.created, it.gone));
    }
    let mut taken = BTreeMap::<_, Size>::new();
    for (kind, sample) in samples.into_iter().take(SIZES) {
        let here = format!("{node}={}", quoted(&sample.name));
        let requests = client.select("kube_pod_container_resource_requests", &here);
        let daemons = client.select("kube_pod_info", &format!("{here},created_by_kind=~\"{PER_NODE}\""));
        let text = format!(
            "sum by (resource) (max by ({uid},{container},resource) ({requests}) and on ({uid}) {daemons})"
        );
        let steps = Steps::at(sample.gone - ((sample.gone - sample.created) / 2).min(HOUR));
        let sum = taken.entry(kind).or_default();
        client.ask([Query { text, steps }], |series| {
            *sum = *sum + Size::of(series.label("resource"), series.value())
        })?;
    }
    nodes.iter_mut().for_each(|past| past.daemons = taken.get(&kind(past)).copied().unwrap_or_default());
    Ok(())
}
