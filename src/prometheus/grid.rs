//! When anything was scraped, and how often. With that, a count of samples tells when a series ended.

use std::collections::BTreeMap;
use std::ops::Range;

use anyhow::Result;

use super::client::{Client, Steps};
use crate::snapshot::history::{DAY, Seconds};

const STEP: Seconds = 600;
/// What one query covers. Each costs the server a pass over its index, and a longer one may time out.
pub const PERIOD: Seconds = 4 * DAY;
/// Prometheus takes a series for gone after so long.
const LOOKBACK: Seconds = 300;

/// The labels that kube-state-metrics gives `kube_node_info`.
pub const OF_A_NODE: &str = "node,exported_node,kernel_version,os_image,container_runtime_version,kubelet_version,\
    kubeproxy_version,provider_id,pod_cidr,system_uuid,internal_ip";

/// For each set of labels that a scrape or a store has added, the steps in which it was scraped.
pub type Sources = BTreeMap<BTreeMap<String, String>, Vec<Seconds>>;

pub struct Grid {
    step: Seconds,
    time: Range<Seconds>,
    /// The scrapes in each step that had any, by its end.
    scrapes: BTreeMap<Seconds, f64>,
    pub covered: Vec<Range<Seconds>>,
    /// Those with anything in them.
    pub periods: Vec<Steps>,
}

impl Grid {
    /// Every cluster has a node, so a time with none was not recorded.
    pub fn read(client: &Client, time: Range<Seconds>) -> Result<(Self, Sources)> {
        let step = ((time.end - time.start) / 12).clamp(10, STEP);
        // Query frontends move steps onto multiples of their length.
        let [first, last] = [time.start, time.end - 1].map(|it| (it / step + 1) * step);
        let firsts = (first..=last).step_by((PERIOD / step * step) as usize);
        let mut periods = Vec::from_iter(firsts.map(|first| Steps {
            first,
            last: last.min(first + (PERIOD / step - 1) * step),
            step,
        }));
        let (mut scrapes, mut sources) = (BTreeMap::new(), Sources::new());
        let query = |period: &Steps| {
            client.over(*period, "count", "kube_node_info", "", &format!("without ({OF_A_NODE})"))
        };
        client.ask(periods.iter().map(query), |series| {
            sources.entry(series.metric.clone()).or_default().extend(series.points().map(|(end, _)| end));
            series.note_most(&mut scrapes);
        })?;
        periods.retain(|period| scrapes.range(period.first..=period.last).next().is_some());
        Ok((Self::new(step, scrapes, periods, time), sources))
    }

    fn new(
        step: Seconds,
        scrapes: BTreeMap<Seconds, f64>,
        periods: Vec<Steps>,
        time: Range<Seconds>,
    ) -> Self {
        let mut grid = Self { step, time: time.clone(), scrapes, periods, covered: Vec::new() };
        let points = Vec::from_iter(grid.scrapes.iter().map(|(end, count)| (*end, *count)));
        let span = |run: &[(Seconds, f64)]| {
            let (first, last) = (run[0], run[run.len() - 1]);
            (first.0 - grid.length(first)).max(time.start)..(last.0 - step + grid.length(last)).min(time.end)
        };
        let runs = points.chunk_by(|(one, _), (next, _)| next - one <= step + LOOKBACK);
        grid.covered = runs.map(span).filter(|it| !it.is_empty()).collect();
        grid
    }

    /// Pods may be scraped apart from nodes. While a pod is known to have lived, only scrapes that had pods count.
    pub fn narrowed_to_pods(
        mut self,
        lives: impl IntoIterator<Item = Range<Seconds>>,
        with_pods: &BTreeMap<Seconds, f64>,
    ) -> Self {
        let (mut lives, mut done) = (Vec::from_iter(lives), 0);
        lives.sort_by_key(|it| it.start);
        for life in lives {
            let first = done.max(life.start + self.step);
            done = first.max(life.end);
            for (end, count) in self.scrapes.range_mut(first..done) {
                *count = count.min(with_pods.get(end).copied().unwrap_or(0.0));
            }
        }
        self.scrapes.retain(|_, count| *count > 0.0);
        Self::new(self.step, self.scrapes, self.periods, self.time)
    }

    /// How long so many scrapes took, in the step that ends then.
    fn length(&self, (end, count): (Seconds, f64)) -> Seconds {
        let full = self
            .scrapes
            .range(end - self.step..=end + self.step)
            .map(|(_, it)| *it)
            .fold(count.max(1.0), f64::max);
        (self.step as f64 * count / full) as Seconds
    }

    /// When a series began, from the first step that has it.
    pub fn beginning(&self, first: (Seconds, f64)) -> Seconds {
        first.0 - self.length(first)
    }

    /// When a series ended, from the last step that has it. One that outlived the record ends with that.
    pub fn end(&self, began: Seconds, last: (Seconds, f64)) -> Seconds {
        let end = (began.max(last.0 - self.step) + self.length(last)).min(last.0).max(began);
        let span = self.covered.iter().rfind(|span| span.start <= end);
        span.filter(|span| end >= span.end - self.length((last.0, 0.5)))
            .map_or(end, |span| span.end.max(began))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counts_give_the_edges_of_gaps_and_of_series() {
        let scrapes = [(600, 4.0), (1200, 20.0), (1800, 5.0), (3600, 10.0), (4200, 20.0), (4800, 2.0)];
        let grid = Grid::new(600, scrapes.into(), Vec::new(), 0..4500);
        assert_eq!(grid.covered, [480..1350, 3300..4260]);
        assert_eq!(
            [grid.end(500, (1200, 10.0)), grid.end(700, (1200, 10.0)), grid.end(500, (4800, 2.0))],
            [900, 1000, 4260]
        );
    }

    #[test]
    fn a_time_with_no_pod_is_a_gap_only_if_one_lived_through_it() {
        let grid = || Grid::new(600, (1..=8).map(|it| (it * 600, 10.0)).collect(), Vec::new(), 0..4800);
        let with_pods = [(600, 10.0), (1200, 5.0), (3600, 2.0), (4200, 10.0)].into();
        assert_eq!(grid().narrowed_to_pods([0..1200, 3500..4200], &with_pods).covered.len(), 1);
        assert_eq!(grid().narrowed_to_pods([0..4200, 0..600], &with_pods).covered, [0..900, 3480..4800]);
    }
}
