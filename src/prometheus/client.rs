//! PromQL as text, and its answers.

use std::collections::BTreeMap;
use std::str::FromStr;

use anyhow::{Context, Result, bail};
use serde::Deserialize;

use crate::cluster::endpoint::Endpoint;
use crate::snapshot::history::Seconds;

/// Proxies refuse long URLs, and the API server's lets a reader only GET.
const LONGEST_PATTERN: usize = 2500;

/// `LABEL=VALUE`, which every series must have.
#[derive(Clone, Debug)]
pub struct Matcher(String);

impl FromStr for Matcher {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let is_name = |name: &str| {
            !name.starts_with(|it: char| it.is_ascii_digit())
                && !name.is_empty()
                && name.chars().all(|it| it.is_ascii_alphanumeric() || it == '_')
        };
        let (name, value) = text
            .split_once('=')
            .filter(|(name, _)| is_name(name))
            .ok_or("expected LABEL=VALUE, such as cluster=prod")?;
        Ok(Self(format!("{name}={}", quoted(value.trim_matches('"')))))
    }
}

/// PromQL's strings have JSON's escapes.
pub fn quoted(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

/// A pattern that matches just this text.
pub fn literal(text: &str) -> String {
    String::from_iter(
        text.chars().flat_map(|it| r"\.+*?()|[]{}^$".contains(it).then_some('\\').into_iter().chain([it])),
    )
}

/// Matchers that together select these values, each short enough for a URL.
pub fn among<S: AsRef<str>>(label: &str, values: impl IntoIterator<Item = S>) -> Vec<String> {
    let mut patterns: Vec<String> = Vec::new();
    for value in values.into_iter().map(|it| literal(it.as_ref())) {
        match patterns.last_mut().filter(|it| it.len() < LONGEST_PATTERN) {
            Some(pattern) => *pattern += &format!("|{value}"),
            None => patterns.push(value),
        }
    }
    patterns.iter().map(|pattern| format!("{label}=~{}", quoted(pattern))).collect()
}

/// The times at which a query is answered. Each answer sums up the `step` before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Steps {
    pub first: Seconds,
    pub last: Seconds,
    pub step: Seconds,
}

impl Steps {
    pub fn at(time: Seconds) -> Self {
        Self { first: time, last: time, step: 1 }
    }

    /// The same time as one step.
    pub fn whole(self) -> Self {
        Self { first: self.last, last: self.last, step: self.last - self.first + self.step }
    }
}

pub struct Query {
    pub text: String,
    pub steps: Steps,
}

#[derive(Deserialize)]
pub struct Series<'a> {
    pub metric: BTreeMap<String, String>,
    #[serde(borrow)]
    values: Vec<(f64, &'a str)>,
}

impl Series<'_> {
    /// Where the scrape has put a label of its own in the way, this finds the series' own.
    pub fn label(&self, name: &str) -> &str {
        let own = self.metric.get(name).or_else(|| self.metric.get(&format!("exported_{name}")));
        own.map_or("", String::as_str)
    }

    pub fn points(&self) -> impl DoubleEndedIterator<Item = (Seconds, f64)> {
        let points = self
            .values
            .iter()
            .filter_map(|(time, value)| Some((*time as Seconds, value.parse::<f64>().ok()?)));
        points.filter(|(time, value)| (0..1 << 33).contains(time) && (0.0..1e18).contains(value))
    }

    /// Raises each step of `most` to this series' value.
    pub fn note_most(&self, most: &mut BTreeMap<Seconds, f64>) {
        for (end, value) in self.points() {
            most.entry(end).and_modify(|it| *it = it.max(value)).or_insert(value);
        }
    }

    pub fn value(&self) -> f64 {
        self.points().next_back().map_or(0.0, |(_, value)| value)
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Reply<'a> {
    #[serde(borrow)]
    data: Option<Data<'a>>,
    /// The API server's word for it is `message`.
    #[serde(alias = "message")]
    error: String,
    warnings: Vec<String>,
}

#[derive(Deserialize)]
struct Data<'a> {
    #[serde(borrow)]
    result: Option<Vec<Series<'a>>>,
}

pub struct Client<'a> {
    endpoint: &'a Endpoint<'a>,
    narrowed: String,
}

impl<'a> Client<'a> {
    pub fn new(endpoint: &'a Endpoint<'a>, narrowed: &[Matcher]) -> Self {
        Self { endpoint, narrowed: narrowed.iter().map(|Matcher(it)| format!("{it},")).collect() }
    }

    pub fn select(&self, metric: &str, matchers: &str) -> String {
        format!("{metric}{{{}{matchers}}}", self.narrowed)
    }

    /// `function` over each step of each series. Replicas of a series then become one, by these labels.
    pub fn over(&self, steps: Steps, function: &str, metric: &str, matchers: &str, grouping: &str) -> Query {
        // Before Prometheus 3, a range holds both its ends.
        let (series, range) = (self.select(metric, matchers), steps.step * 1000 - 1);
        let merge = if function == "min" { "min" } else { "max" };
        Query { text: format!("{merge} {grouping} ({function}_over_time({series}[{range}ms]))"), steps }
    }

    pub fn ask(&self, queries: impl IntoIterator<Item = Query>, mut take: impl FnMut(&Series)) -> Result<()> {
        let path = |Query { text, steps: Steps { first, last, step } }| {
            let text = String::from_iter(form_urlencoded::byte_serialize(text.as_bytes()));
            format!("/api/v1/query_range?query={text}&start={first}&end={last}&step={step}")
        };
        self.endpoint.get_all(queries.into_iter().map(path), |response| {
            let reply: Reply = serde_json::from_slice(&response.body).ok().unwrap_or_default();
            if !response.status.is_success() {
                bail!("it answered {} {:.300}", response.status, response.redacted(&reply.error));
            } else if let Some(warning) = reply.warnings.first() {
                bail!("it answered only in part: {:.300}", response.redacted(warning));
            }
            reply
                .data
                .context("its answer is not that of a Prometheus")?
                .result
                .iter()
                .flatten()
                .for_each(&mut take);
            Ok(())
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_stay_text_in_a_query() {
        assert_eq!(among("node", ["a.b", "\"}|.*"]), [r#"node=~"a\\.b|\"\\}\\|\\.\\*""#]);
        assert_eq!(among("node", vec!["0123456789"; 500]).len(), 3);
        assert_eq!("a=b\"} or up{".parse::<Matcher>().unwrap().0, r#"a="b\"} or up{""#);
        assert!("a}=b".parse::<Matcher>().is_err());
    }
}
