//! JSON and YAML output.

use anyhow::Result;
use serde::Serialize;

use super::page::is_unsafe;

fn needs_escape(character: char) -> bool {
    character != '\n' && is_unsafe(character)
}

pub fn json(value: &impl Serialize) -> Result<String> {
    let text = serde_json::to_string_pretty(value)? + "\n";
    // JSON lets DEL and the C1 controls through, and terminals obey them.
    if !text.contains(needs_escape) {
        return Ok(text);
    }
    Ok(text
        .chars()
        .map(|it| if needs_escape(it) { format!("\\u{:04x}", it as u32) } else { it.into() })
        .collect())
}

/// kubectl reads YAML 1.1, in which a bare `no` or `1_000` is not a string. serde-saphyr quotes those.
pub fn yaml(value: &impl Serialize) -> Result<String> {
    let text = serde_saphyr::to_string(value)?;
    // It does not escape the characters that reorder text. JSON is YAML too, and can.
    if text.contains(needs_escape) { json(value) } else { Ok(text) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn yaml_quotes_the_strings_that_kubectl_would_read_as_something_else() {
        for value in ["no", "on", "y", "off", "1_000", "1e3", "0755", "0X1F", "null", "true"] {
            assert_eq!(yaml(&serde_json::json!({"label": value})).unwrap(), format!("label: \"{value}\"\n"));
        }
    }

    #[test]
    fn control_characters_are_escaped_and_survive() {
        assert_eq!(yaml(&"a\u{202e}b").unwrap(), "\"a\\u202eb\"\n");
        let text = "a\x1b\x7f\u{9b}b";
        let (json, yaml) = (json(&text).unwrap(), yaml(&text).unwrap());
        assert!(
            json.trim_end().chars().chain(yaml.trim_end().chars()).all(|it| !it.is_control()),
            "{json} {yaml}"
        );
        assert_eq!(serde_json::from_str::<String>(&json).unwrap(), text);
    }
}
