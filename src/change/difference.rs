//! The values in which two versions of an object differ. A plan shows only these, since the rest can hold secrets.

use std::collections::BTreeSet;
use std::fmt;

use serde::{Serialize, Serializer};
use serde_json::{Value, json};

use crate::objects::ConfigMap;

#[derive(Clone, Debug, PartialEq)]
pub enum Part {
    Field(String),
    /// The item of this name, in a list such as `containers`.
    Named(String),
    Index(usize),
}

/// `null` stands for absent.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Difference {
    pub path: Vec<Part>,
    pub old: Value,
    pub new: Value,
}

pub fn between(path: &[String], old: &Value, new: &Value) -> Vec<Difference> {
    let mut found = Vec::new();
    compare(path.iter().cloned().map(Part::Field).collect(), old, new, &mut found);
    found
}

fn compare(path: Vec<Part>, old: &Value, new: &Value, found: &mut Vec<Difference>) {
    let below = |part: Part| [&path[..], &[part]].concat();
    match (old, new) {
        _ if old == new => {}
        (Value::Object(_) | Value::Null, Value::Object(_) | Value::Null) => {
            if matches!(path.last(), Some(Part::Named(_))) && (old.is_null() || new.is_null()) {
                return found.push(Difference { path, old: outline(old), new: outline(new) });
            }
            let keys = [old, new].into_iter().filter_map(Value::as_object).flat_map(|fields| fields.keys());
            for key in BTreeSet::from_iter(keys) {
                compare(below(Part::Field(key.clone())), &old[key], &new[key], found);
            }
        }
        (Value::Array(_) | Value::Null, Value::Array(_) | Value::Null) => {
            let [before, after] = [old, new].map(|list| list.as_array().map_or(&[][..], Vec::as_slice));
            let names: Option<BTreeSet<&str>> =
                before.iter().chain(after).map(|it| it["name"].as_str()).collect();
            let Some(names) = names else {
                return (0..before.len().max(after.len()))
                    .for_each(|index| compare(below(Part::Index(index)), &old[index], &new[index], found));
            };
            for name in names {
                let [old, new] = [before, after]
                    .map(|list| list.iter().find(|it| it["name"] == name).unwrap_or(&Value::Null));
                compare(below(Part::Named(name.into())), old, new, found);
            }
        }
        (Value::String(before), Value::String(after))
            if path.last() == Some(&Part::Field(ConfigMap::POOL_KEY.into()))
                && let [Ok(old @ Value::Object(_)), Ok(new @ Value::Object(_))] =
                    [before, after].map(|text| serde_saphyr::from_str(text)) =>
        {
            compare(path, &old, &new, found)
        }
        // CPA's parameters are JSON inside a string.
        (Value::String(before), Value::String(after)) => match (before.parse(), after.parse()) {
            (Ok(old @ Value::Object(_)), Ok(new @ Value::Object(_))) => compare(path, &old, &new, found),
            _ => found.push(Difference { path, old: old.clone(), new: new.clone() }),
        },
        _ => found.push(Difference { path, old: old.clone(), new: new.clone() }),
    }
}

/// A whole item that comes or goes, without its command or environment.
fn outline(item: &Value) -> Value {
    match &item["image"] {
        _ if item.is_null() => Value::Null,
        Value::Null => json!({"name": item["name"]}),
        image => json!({"name": item["name"], "image": image}),
    }
}

impl Difference {
    /// The field, much as kubectl's JSONPath would spell it.
    pub fn field(&self) -> String {
        let part = |part: &Part| match part {
            Part::Field(key) if !key.contains(['.', '/']) => format!(".{key}"),
            Part::Field(key) | Part::Named(key) => format!("[{key}]"),
            Part::Index(index) => format!("[{index}]"),
        };
        self.path.iter().map(part).collect::<String>().trim_start_matches('.').into()
    }

    pub fn is_under(&self, field: &str) -> bool {
        self.path.iter().any(|part| matches!(part, Part::Field(key) if key == field))
    }

    /// What someone else did to the field. They may have put a secret there.
    pub fn as_surprise(&self) -> String {
        if ["env", "command", "args", "annotations", "httpHeaders"].iter().any(|field| self.is_under(field)) {
            return format!("{} has changed", self.field());
        }
        format!("{} has changed from {} to {}", self.field(), spell(&self.old), spell(&self.new))
    }
}

pub fn spell(value: &Value) -> String {
    match value.get("image").unwrap_or(value) {
        Value::Null => "(unset)".into(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}

impl fmt::Display for Difference {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}: {} → {}", self.field(), spell(&self.old), spell(&self.new))
    }
}

impl Serialize for Part {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Field(key) => key.serialize(serializer),
            Self::Named(name) => json!({"name": name}).serialize(serializer),
            Self::Index(index) => index.serialize(serializer),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_changes_is_shown() {
        let secretive = |name: &str, cpu: &str| json!({"name": name, "image": "x", "args": ["secret"], "resources": {"cpu": cpu}});
        let old = json!({"list": [secretive("a", "1"), secretive("b", "1")], "linear": r#"{"min":1,"note":"secret"}"#});
        let new =
            json!({"list": [secretive("b", "2")], "linear": r#"{"min":2,"note":"secret"}"#, "a.b": {"c": 1}});
        let found = between(&[], &old, &new);
        assert_eq!(
            found.iter().map(ToString::to_string).collect::<Vec<_>>(),
            [
                "[a.b].c: (unset) → 1",
                "linear.min: 1 → 2",
                "list[a]: x → (unset)",
                "list[b].resources.cpu: 1 → 2"
            ]
        );
        assert!(!json!(found).to_string().contains("secret"));
    }
}
