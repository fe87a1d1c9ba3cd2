//! Searches in objects that have every field.

use serde_json::Value;

use super::quantity::Quantity;

/// Every value below `value` that stands under one of these keys.
pub fn values_under<'a>(value: &'a Value, keys: &[&str]) -> Vec<&'a Value> {
    match value {
        Value::Object(fields) => (fields.iter())
            .flat_map(
                |(key, inner)| {
                    if keys.contains(&key.as_str()) { vec![inner] } else { values_under(inner, keys) }
                },
            )
            .collect(),
        Value::Array(items) => items.iter().flat_map(|item| values_under(item, keys)).collect(),
        _ => Vec::new(),
    }
}

/// The commands, arguments and environment values of the containers in it.
pub fn words_of(manifest: &Value) -> Vec<&str> {
    let items = values_under(manifest, &["command", "args", "env"]).into_iter().filter_map(Value::as_array);
    items.flatten().filter_map(|item| item.get("value").unwrap_or(item).as_str()).collect()
}

/// The ConfigMaps that the pods in it mount or take variables from.
pub fn config_maps_of(manifest: &Value) -> Vec<&str> {
    let references = values_under(manifest, &["configMap", "configMapRef", "configMapKeyRef"]);
    references.into_iter().filter_map(|reference| reference["name"].as_str()).collect()
}

/// Where the text has this name, and not only a longer one.
pub fn mentions<'t>(text: &'t str, name: &'t str) -> impl Iterator<Item = usize> + 't {
    let continues = |character: char| character.is_ascii_alphanumeric() || matches!(character, '-' | '_');
    let starts = text.match_indices(name).map(|(at, _)| at).filter(|_| !name.is_empty());
    starts.filter(move |at| {
        !text[..*at].ends_with(continues) && !text[at + name.len()..].starts_with(continues)
    })
}

/// Whether the live object has all that the manifest sets. The server may have added defaults.
pub fn is_part_of(manifest: &Value, live: &Value) -> bool {
    match (manifest, live) {
        (Value::Object(fields), _) => fields.iter().all(|(key, value)| is_part_of(value, &live[key])),
        (Value::Array(items), Value::Array(others)) => {
            items.len() == others.len()
                && items.iter().zip(others).all(|(item, other)| is_part_of(item, other))
        }
        // The server drops empty values.
        (Value::Array(items), Value::Null) => items.is_empty(),
        (Value::Bool(false), Value::Null) => true,
        // It also respells quantities.
        (Value::String(text), Value::String(other)) if text != other => {
            let amount = |text: &str| text.parse::<Quantity>().ok().map(|it| it.nanos());
            amount(text).is_some() && amount(text) == amount(other)
        }
        _ => manifest == live,
    }
}
