//! Label selectors, in the forms of `-l`, of workloads and of node affinity.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::labels::{check_key, check_value};
use super::meta::Labels;
use super::slim::protobuf_structs;

protobuf_structs! {
    #[derive(Eq, PartialOrd, Ord, Hash)]
    struct Requirement {
        #[prost(string, tag = "1")] key: String,
        #[prost(string, tag = "2")] operator: String,
        #[prost(string, repeated, tag = "3")] values: Vec<String>,
    }

    struct LabelSelector {
        #[prost(btree_map = "string, string", tag = "1")] match_labels: Labels,
        #[prost(message, repeated, tag = "2")] match_expressions: Vec<Requirement>,
    }
}

impl Requirement {
    pub fn new(key: &str, operator: &str, values: &[&str]) -> Self {
        let values = values.iter().map(|value| (*value).to_owned()).collect();
        Self { key: key.to_owned(), operator: operator.to_owned(), values }
    }

    /// Whether a label with this value, or with none, satisfies the requirement.
    pub fn admits(&self, value: Option<&str>) -> bool {
        let listed = || value.is_some_and(|value| self.values.iter().any(|listed| listed == value));
        let order = || Some(value?.parse::<i64>().ok()?.cmp(&self.values.first()?.parse().ok()?));
        match self.operator.as_str() {
            "In" => listed(),
            "NotIn" => !listed(),
            "Exists" => value.is_some(),
            "DoesNotExist" => value.is_none(),
            "Gt" => order().is_some_and(|order| order.is_gt()),
            "Lt" => order().is_some_and(|order| order.is_lt()),
            // Only Karpenter has these two.
            "Gte" => order().is_some_and(|order| order.is_ge()),
            "Lte" => order().is_some_and(|order| order.is_le()),
            _ => false,
        }
    }

    /// The opposite, where one operator says it.
    pub fn negated(&self) -> Option<Self> {
        let pairs =
            [("In", "NotIn"), ("NotIn", "In"), ("Exists", "DoesNotExist"), ("DoesNotExist", "Exists")];
        let (_, operator) = pairs.into_iter().find(|(own, _)| *own == self.operator)?;
        Some(Self { operator: operator.into(), ..self.clone() })
    }

    pub fn matches(&self, labels: &Labels) -> bool {
        self.admits(labels.get(&self.key).map(String::as_str))
    }

    /// Whether Kubernetes can turn this into a selector.
    pub fn check(&self) -> Result<(), String> {
        check_key(&self.key)?;
        self.values.iter().try_for_each(|value| check_value(value))?;
        match (self.operator.as_str(), self.values.as_slice()) {
            ("In" | "NotIn", [_, ..]) | ("Exists" | "DoesNotExist", []) => Ok(()),
            ("Gt" | "Lt", [value]) if value.parse::<i64>().is_ok() => Ok(()),
            ("Gt" | "Lt", _) => Err(format!("\"{self}\" must compare with one whole number")),
            _ => Err(format!("\"{self}\" has the wrong operator or number of values")),
        }
    }
}

impl fmt::Display for Requirement {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let (key, values) = (&self.key, self.values.join(","));
        match (self.operator.as_str(), self.values.len()) {
            ("In", 1) => write!(f, "{key}={values}"),
            ("NotIn", 1) => write!(f, "{key}!={values}"),
            ("Exists", _) => write!(f, "{key}"),
            ("DoesNotExist", _) => write!(f, "!{key}"),
            ("Gt", _) => write!(f, "{key}>{values}"),
            ("Lt", _) => write!(f, "{key}<{values}"),
            (operator, _) => write!(f, "{key} {} ({values})", operator.to_lowercase()),
        }
    }
}

/// Requirements that must all hold. With none, it selects everything.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Selector(Vec<Requirement>);

impl Selector {
    pub fn equals(key: &str, value: &str) -> Self {
        Self(vec![Requirement::new(key, "In", &[value])])
    }

    pub fn of(labels: &Labels, expressions: &[Requirement]) -> Self {
        let pairs = labels.iter().map(|(key, value)| Requirement::new(key, "In", &[value]));
        pairs.chain(expressions.iter().cloned()).collect()
    }

    pub fn matches(&self, labels: &Labels) -> bool {
        self.0.iter().all(|requirement| requirement.matches(labels))
    }

    pub fn requirements(&self) -> &[Requirement] {
        &self.0
    }
}

/// Sorts, so that selectors that mean the same are one query.
impl FromIterator<Requirement> for Selector {
    fn from_iter<I: IntoIterator<Item = Requirement>>(requirements: I) -> Self {
        let mut requirements = Vec::from_iter(requirements);
        for requirement in &mut requirements {
            requirement.values.sort();
            requirement.values.dedup();
        }
        requirements.sort();
        requirements.dedup();
        Self(requirements)
    }
}

impl LabelSelector {
    pub fn to_selector(&self) -> Selector {
        Selector::of(&self.match_labels, &self.match_expressions)
    }

    pub fn matches(&self, labels: &Labels) -> bool {
        self.match_labels.iter().all(|(key, value)| labels.get(key) == Some(value))
            && self.match_expressions.iter().all(|requirement| requirement.matches(labels))
    }
}

impl FromStr for Selector {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if trim(text).is_empty() {
            return Ok(Self::default());
        }
        let mut in_set = false;
        let separator = |character| {
            in_set = character == '(' || (in_set && character != ')');
            character == ',' && !in_set
        };
        text.split(separator).map(|part| parse_requirement(trim(part))).collect()
    }
}

fn trim(text: &str) -> &str {
    text.trim_matches([' ', '\t', '\r', '\n'])
}

fn parse_requirement(text: &str) -> Result<Requirement, String> {
    const OPERATORS: [(&str, &str); 5] =
        [("==", "In"), ("!=", "NotIn"), ("=", "In"), (">", "Gt"), ("<", "Lt")];
    let (key, rest) =
        text.split_at(text.find([' ', '\t', '\r', '\n', '=', '!', '<', '>']).unwrap_or(text.len()));
    let rest = trim(rest);
    let comparison = OPERATORS.iter().find_map(|(sign, name)| Some((*name, trim(rest.strip_prefix(sign)?))));
    let set = [("in", "In"), ("notin", "NotIn")]
        .into_iter()
        .find_map(|(word, name)| Some((name, trim(rest.strip_prefix(word)?).strip_circumfix('(', ')')?)));
    let requirement = if let Some(key) = text.strip_prefix('!') {
        Requirement::new(trim(key), "DoesNotExist", &[])
    } else if rest.is_empty() {
        Requirement::new(key, "Exists", &[])
    } else if let Some((operator, value)) = comparison {
        Requirement::new(key, operator, &[value])
    } else if let Some((operator, values)) = set {
        Requirement::new(key, operator, &values.split(',').map(trim).collect::<Vec<_>>())
    } else {
        return Err(format!(
            "{text:?} is not KEY, !KEY, KEY=VALUE, KEY!=VALUE, KEY in (A,B) or KEY notin (A,B)"
        ));
    };
    requirement.check().map(|()| requirement)
}

impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0.iter().map(Requirement::to_string).collect::<Vec<_>>().join(","))
    }
}

impl From<Selector> for String {
    fn from(selector: Selector) -> Self {
        selector.to_string()
    }
}

impl TryFrom<String> for Selector {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn selects_as_kubectl_does() {
        let labels = Labels::from([("a".into(), "1".into()), ("empty".into(), String::new())]);
        for (text, selected) in [
            ("", true),
            ("a", true),
            ("! a", false),
            ("a == 1", true),
            ("a!=1", false),
            ("b!=1", true),
            ("empty=", true),
            ("a in (2, 1),!b", true),
            ("b notin (1)", true),
            ("a>0,a<2", true),
            ("a>1", false),
            ("empty>0", false),
        ] {
            let selector: Selector = text.parse().unwrap();
            assert_eq!(selector.matches(&labels), selected, "{text}");
            assert_eq!(selector.to_string().parse(), Ok(selector));
        }
    }

    #[test]
    fn refuses_malformed_selectors() {
        for text in ["a=b=c", "a in (1", "a,", "=b", "a b", "!a=b", "a>x", "a=b c", "A.b/c=d", "a in 1"] {
            assert!(text.parse::<Selector>().is_err(), "{text}");
        }
    }
}
