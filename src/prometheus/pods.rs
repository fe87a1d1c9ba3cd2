//! The pods of a history: starts, placeholders, and what ran beside them.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::ops::Range;

use anyhow::Result;

use super::client::{Series, Steps, among, literal, quoted};
use super::grid::{Grid, PERIOD};
use super::labels::Names;
use super::reading::{PER_NODE, Reading, Wanted};
use crate::pool::past;
use crate::snapshot::history::{Binding, PastNode, PastPod, Seconds, Size};
use crate::text;

/// What the series say of one pod.
#[derive(Default)]
struct Trace {
    pod: PastPod,
    node: String,
    /// The first step in which it was bound, and the last in which it was there, each with its scrapes.
    first_bound: Option<(Seconds, f64)>,
    last: Option<(Seconds, f64)>,
    scheduled: Option<Seconds>,
    /// The last step in which a container had ended, and when that was.
    completed: (Seconds, Seconds),
    is_finished: bool,
    containers: Vec<Container>,
}

#[derive(Default)]
struct Container {
    name: String,
    image: String,
    size: Size,
    started: Option<Seconds>,
}

impl Trace {
    fn container(&mut self, series: &Series) -> &mut Container {
        let name = series.label("container");
        let index = self.containers.iter().position(|it| it.name == name).unwrap_or_else(|| {
            self.containers.push(Container { name: name.into(), ..Container::default() });
            self.containers.len() - 1
        });
        &mut self.containers[index]
    }

    /// The largest, of those with a wanted image if it has any.
    fn main(&self) -> Option<&Container> {
        self.containers.iter().max_by_key(|it| (!it.image.is_empty(), it.size, it.started))
    }

    fn size(&self) -> Size {
        self.containers.iter().fold(Size::default(), |sum, it| sum + it.size)
    }

    fn is_wanted(&self, wanted: &Wanted) -> bool {
        self.containers.iter().any(|it| !it.image.is_empty())
            || wanted.pools.iter().any(|(namespace, name)| past::holds_for(&self.pod, namespace, name))
    }
}

/// By UID.
#[derive(Default)]
pub struct Traces {
    all: HashMap<String, Trace>,
    /// Those whose pods have all been read, each with the periods on which it had a start or is a pool's.
    namespaces: HashSet<(Seconds, String)>,
    /// The most scrapes that any of them had in each step.
    pub scrapes: BTreeMap<Seconds, f64>,
}

type Scope = (Steps, String);

impl Traces {
    /// With every other pod of their namespaces, since that is the shortest way to ask.
    pub fn of_starts_and_placeholders(reading: &Reading, wanted: &Wanted) -> Result<Self> {
        let Reading { client, grid, names: Names { namespace, uid, container, .. } } = reading;
        let mut traces = Self::default();
        let pattern = quoted(&format!(
            "(.*/)?({})([:@].*)?",
            text::joined(wanted.images.iter().map(|it| literal(it)), "|")
        ));
        // `image` is the runtime's name for it, which can be a bare digest. Old versions have no other.
        for (label, matchers) in [
            ("image_spec", format!("image_spec=~{pattern}")),
            ("image", format!("image_spec=\"\",image=~{pattern}")),
        ] {
            let grouping = format!("by ({namespace},{uid},{container},{label})");
            let periods = grid.periods.iter().filter(|_| !wanted.images.is_empty());
            client.ask(
                periods.map(|period| {
                    client.over(period.whole(), "max", "kube_pod_container_info", &matchers, &grouping)
                }),
                |series| {
                    traces.of(series).container(series).image = series.label(label).into();
                    traces.namespaces.extend(
                        series.points().map(|(period, _)| (period, series.label("namespace").to_owned())),
                    );
                },
            )?;
        }
        let mut scopes = Vec::new();
        for period in &grid.periods {
            // A pod has no image until it is bound, which may be on the next period.
            let near = traces
                .namespaces
                .iter()
                .filter(|(end, _)| (period.last..=period.last + PERIOD).contains(end));
            let names = BTreeSet::from_iter(
                near.map(|(_, name)| name).chain(wanted.pools.iter().map(|(name, _)| name)).cloned(),
            );
            scopes.extend(among(namespace, &names).into_iter().map(|it| (*period, it)));
            traces.namespaces.extend(names.into_iter().map(|name| (period.last, name)));
        }
        traces.read_lives(reading, &scopes)?;
        traces.read_details(reading, &scopes)?;
        Ok(traces)
    }

    pub fn hosts(&self, wanted: &Wanted) -> BTreeSet<String> {
        self.all.values().filter(|it| it.is_wanted(wanted)).map(|it| it.node.clone()).collect()
    }

    /// Of the starts and placeholders, from their creation to their last step.
    pub fn lives(&self, wanted: &Wanted) -> impl Iterator<Item = Range<Seconds>> {
        let dated = self.all.values().filter(|it| it.pod.created > 0 && it.is_wanted(wanted));
        dated.filter_map(|it| Some(it.pod.created..it.last?.0))
    }

    /// The pods of other namespaces on these nodes.
    pub fn add_neighbours(&mut self, reading: &Reading, nodes: &[Scope]) -> Result<()> {
        let Names { namespace, uid, .. } = &reading.names;
        let elsewhere = |(period, nodes): &Scope| {
            let read = self.namespaces.iter().filter(|(end, _)| *end == period.last).map(|(_, name)| name);
            let some = among(namespace, read).swap_remove(0).replacen("=~", "!~", 1);
            (*period, format!("{nodes},{some}"))
        };
        self.read_lives(reading, &Vec::from_iter(nodes.iter().map(elsewhere)))?;
        let mut scopes = Vec::new();
        for period in &reading.grid.periods {
            let is_unread = |it: &Trace| {
                let mut edges = it.first_bound.iter().chain(&it.last);
                edges.any(|(end, _)| (period.first..=period.last).contains(end))
                    && !self.namespaces.contains(&(period.last, it.pod.namespace.clone()))
            };
            let unread = self.all.iter().filter(|(_, it)| is_unread(it)).map(|(uid, _)| uid);
            scopes.extend(among(uid, unread).into_iter().map(|it| (*period, it)));
        }
        self.read_details(reading, &scopes)
    }

    /// One container's end need not be the pod's. Every pod has a series for each phase, so only those in doubt are asked for.
    pub fn confirm_ends(
        &mut self,
        Reading { client, grid, names: Names { uid, .. } }: &Reading,
    ) -> Result<()> {
        let query = |period: &Steps| {
            let is_in_doubt = |Trace { completed: (step, at), containers, .. }: &Trace| {
                containers.len() > 1 && (period.first..=period.last).contains(step) && step - at > period.step
            };
            let scopes = among(uid, self.all.iter().filter(|(_, it)| is_in_doubt(it)).map(|(uid, _)| uid));
            Vec::from_iter(scopes.iter().map(|it| {
                client.over(
                    period.whole(),
                    "max",
                    "kube_pod_status_phase",
                    &format!("{it},phase=~\"Succeeded|Failed\""),
                    &format!("by ({uid})"),
                )
            }))
        };
        client.ask(Vec::from_iter(grid.periods.iter().flat_map(query)), |series| {
            self.of(series).is_finished |= series.value() > 0.0
        })
    }

    fn of(&mut self, series: &Series) -> &mut Trace {
        self.all.entry(series.label("uid").into()).or_default()
    }

    fn read_lives(&mut self, Reading { client, names, .. }: &Reading, scopes: &[Scope]) -> Result<()> {
        let Names { namespace, pod, uid, node, .. } = names;
        let grouping = format!("by ({namespace},{pod},{uid},{node},created_by_kind,created_by_name)");
        let query = |(period, scope): &Scope| {
            client.over(
                *period,
                "count",
                "kube_pod_info",
                &format!("{scope},created_by_kind!~\"{PER_NODE}\""),
                &grouping,
            )
        };
        client.ask(scopes.iter().map(query), |series| {
            series.note_most(&mut self.scrapes);
            let trace = self.of(series);
            (trace.pod.namespace, trace.pod.name) =
                (series.label("namespace").into(), series.label("pod").into());
            let [kind, owner] = ["created_by_kind", "created_by_name"].map(|it| series.label(it));
            if !matches!(kind, "" | "<none>") {
                trace.pod.owner = format!("{kind}/{owner}");
            }
            let (first, last) = (series.points().next(), series.points().next_back());
            let is_bound = !series.label("node").is_empty();
            if is_bound {
                trace.node = series.label("node").into();
                trace.first_bound = trace.first_bound.into_iter().chain(first).min_by_key(|(end, _)| *end);
            }
            // What is left of its series from before it was bound does not tell its end.
            let step = |point: Option<(Seconds, f64)>| point.map(|(end, _)| end);
            if step(last) > step(trace.last) || (is_bound && step(last) == step(trace.last)) {
                trace.last = last;
            }
        })
    }

    fn read_details(&mut self, Reading { client, names, .. }: &Reading, scopes: &[Scope]) -> Result<()> {
        let Names { uid, container, .. } = names;
        let mut ask =
            |steps: fn(Steps) -> Steps, function, metric, labels: &str, take: fn(&mut Trace, &Series)| {
                let query = |(period, scope): &Scope| {
                    client.over(steps(*period), function, metric, scope, &format!("by ({uid}{labels})"))
                };
                client.ask(scopes.iter().map(query), |series| {
                    self.all.get_mut(series.label("uid")).into_iter().for_each(|it| take(it, series))
                })
            };
        ask(Steps::whole, "min", "kube_pod_created", "", |trace, series| {
            trace.pod.created = series.value() as Seconds
        })?;
        ask(Steps::whole, "min", "kube_pod_status_scheduled_time", "", |trace, series| {
            trace.scheduled.get_or_insert(series.value() as Seconds);
        })?;
        // A restart moves this time, so the earliest counts. A container that could not be run has 0.
        ask(
            Steps::whole,
            "min",
            "kube_pod_container_state_started",
            &format!(",{container}"),
            |trace, series| {
                let started = &mut trace.container(series).started;
                *started = started.or(Some(series.value() as Seconds).filter(|it| *it > 0));
            },
        )?;
        ask(
            Steps::whole,
            "max",
            "kube_pod_container_resource_requests",
            &format!(",{container},resource"),
            |trace, series| {
                let size = &mut trace.container(series).size;
                *size = size.combine(Size::of(series.label("resource"), series.value()), i32::max);
            },
        )?;
        ask(
            |period| period,
            "max",
            "kube_pod_completion_time",
            "",
            |trace, series| {
                trace.completed =
                    series.points().next_back().map_or(trace.completed, |(end, at)| (end, at as Seconds));
            },
        )
    }

    pub fn finish(self, grid: &Grid, nodes: &[PastNode], wanted: &Wanted) -> Vec<PastPod> {
        let hosts: HashSet<&str> = nodes.iter().map(|it| it.name.as_str()).collect();
        // A user who gave up before a node came has no image on record, only a container's name and a size.
        let mut images = HashMap::new();
        for (trace, main) in
            self.all.values().filter_map(|it| Some((it, it.main().filter(|it| !it.image.is_empty())?)))
        {
            let known = images.entry((main.name.clone(), trace.size())).or_insert(main.image.clone());
            *known = main.image.clone().max(known.clone());
        }
        let finish = |trace: Trace| {
            let (last, size, main) = (trace.last?, trace.size(), trace.main());
            let guessed =
                main.filter(|_| trace.node.is_empty()).and_then(|it| images.get(&(it.name.clone(), size)));
            let image = guessed.or(main.map(|it| &it.image)).cloned().unwrap_or_default();
            if image.is_empty() && !hosts.contains(trace.node.as_str()) && !trace.is_wanted(wanted) {
                return None;
            }
            let at = trace
                .first_bound
                .map(|first| trace.scheduled.unwrap_or(grid.beginning(first).max(trace.pod.created)));
            let created = Some(trace.pod.created).filter(|it| *it > 0).or(at)?;
            let (seen, (step, completed)) = (grid.end(at.unwrap_or(created), last), trace.completed);

            let has_ended = step >= last.0 && (trace.containers.len() < 2 || trace.is_finished);
            let gone = if has_ended { completed.clamp(created.min(seen), seen) } else { seen };
            let (started, bound) =
                (main.and_then(|it| it.started), at.map(|at| Binding { node: trace.node, at }));
            Some(PastPod { image, size, created, bound, started, gone, ..trace.pod })
        };
        let mut pods = Vec::from_iter(self.all.into_values().filter_map(finish));
        pods.sort_by(|one, other| {
            (one.created, &one.namespace, &one.name).cmp(&(other.created, &other.namespace, &other.name))
        });
        pods
    }
}
