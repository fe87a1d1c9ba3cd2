//! Takes secrets out of the server's messages, which quote whole pod templates, stored ones included.

use serde_json::Value;

use super::raw;

const HIDDEN: &str = "(hidden)";
/// Shorter values are everyday words, and no secrets.
const SHORTEST_SECRET: usize = 4;

/// `sent` is the object that the message is about.
pub fn message(message: &str, sent: &Value) -> String {
    // A refused update of a pod goes on with a diff of its spec.
    let message = message.split_once(" is invalid: ").map_or(message.into(), |(object, reasons)| {
        format!("{object} is invalid: {}", without_values(reasons.lines().next().unwrap_or_default()))
    });
    let mut secrets = secrets_in(sent);
    secrets.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
    secrets.iter().fold(message, |message, secret| hide(&message, secret))
}

/// The shortest prefix of a credential that is hidden too. A shorter one could be ordinary text.
const MIN_HIDDEN_PREFIX_BYTES: usize = 16;

/// Replaces each of `credentials` in `text`, also where a server has truncated it.
pub fn hide_credentials(text: &str, credentials: &[String]) -> String {
    let (mut clean, mut rest) = (String::new(), text);
    while let Some(character) = rest.chars().next() {
        let count_matching_bytes = |credential: &String| {
            let common = rest.chars().zip(credential.chars()).take_while(|(left, right)| left == right);
            let byte_count: usize = common.map(|(character, _)| character.len_utf8()).sum();
            (byte_count >= credential.len().clamp(1, MIN_HIDDEN_PREFIX_BYTES)).then_some(byte_count)
        };
        let hidden_bytes = credentials.iter().filter_map(count_matching_bytes).max();
        let (part, tail) = rest.split_at(hidden_bytes.unwrap_or(character.len_utf8()));
        clean += if hidden_bytes.is_some() { HIDDEN } else { part };
        rest = tail;
    }
    clean
}

/// Keeps a refused value only if it is a short scalar in a field that holds no secrets.
fn without_values(reasons: &str) -> String {
    let (mut clean, mut rest) = (String::new(), reasons);
    while let Some((before, after)) = rest.split_once(" value: ") {
        let (value, tail) = after.split_at(value_length(after));
        let field = before.rsplit(", ").next().unwrap_or(before);
        let is_secret =
            ["env", "args", "command", "data", "httpHeaders"].iter().any(|name| field.contains(name));
        let is_plain = value.len() <= 80 && !value.contains(['{', '[']) && !is_secret;
        clean.extend([before, " value: ", if is_plain { value } else { HIDDEN }]);
        rest = tail;
    }
    clean + rest
}

/// The length of the JSON or Go value that the text starts with.
fn value_length(text: &str) -> usize {
    let (mut depth, mut is_quoted, mut is_escaped) = (0, false, false);
    let ends = |character: char| {
        match (std::mem::take(&mut is_escaped), is_quoted, character) {
            (true, ..) => {}
            (_, true, '\\') => is_escaped = true,
            (_, _, '"') => is_quoted = !is_quoted,
            (_, true, _) => {}
            (_, _, ':' | ',' | ']') if depth == 0 => return true,
            (_, _, '{' | '[' | '(') => depth += 1,
            (_, _, '}' | ']' | ')') => depth -= 1,
            _ => {}
        }
        false
    };
    text.find(ends).unwrap_or(text.len())
}

/// Webhooks and policies word their refusals as they like, so known values are hidden wherever they stand.
fn secrets_in(sent: &Value) -> Vec<String> {
    let lists = raw::values_under(sent, &["env", "httpHeaders", "command", "args"]);
    let items = lists.into_iter().filter_map(Value::as_array).flatten();
    let maps = ["data", "stringData"].into_iter().filter(|_| sent["kind"] == "Secret");
    let values = (items.map(|item| item.get("value").unwrap_or(item)))
        .chain(maps.filter_map(|name| sent[name].as_object()).flat_map(|map| map.values()));
    let spellings = values.filter(|value| value.is_string() || value.is_number()).flat_map(|value| {
        let quoted = value.to_string();
        [value.as_str().unwrap_or(&quoted).to_owned(), quoted.trim_matches('"').to_owned()]
    });
    spellings
        .filter(|secret| secret.len() >= SHORTEST_SECRET && !matches!(secret.as_str(), "true" | "false"))
        .collect()
}

fn hide(message: &str, secret: &str) -> String {
    let (mut clean, mut from) = (String::new(), 0);
    for at in raw::mentions(message, secret) {
        clean.extend([&message[from..at], HIDDEN]);
        from = at + secret.len();
    }
    clean + &message[from..]
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_reason_stays_and_the_secrets_go() {
        let sent =
            json!({"containers": [{"env": [{"value": "hunter2"}, {"value": 123456}, {"value": "a"}]}]});
        for (given, expected) in [
            (
                r#"Job "j" is invalid: [spec.template: Invalid value: {"env":[{"value":"s}:\"x"}]}: field is immutable, spec.n: Invalid value: -1: too low]"#,
                r#"Job "j" is invalid: [spec.template: Invalid value: (hidden): field is immutable, spec.n: Invalid value: -1: too low]"#,
            ),
            (
                r#"Job "j" is invalid: spec: Invalid value: core.PodSpec{Env:[]core.EnvVar{Value:"s", P:(*int)(nil)}}: no"#,
                r#"Job "j" is invalid: spec: Invalid value: (hidden): no"#,
            ),
            (
                r#"Pod "p" is invalid: env[0].value: Invalid value: "s": no"#,
                r#"Pod "p" is invalid: env[0].value: Invalid value: (hidden): no"#,
            ),
            (
                "Pod \"p\" is invalid: spec: Forbidden: no\n- Value: s",
                r#"Pod "p" is invalid: spec: Forbidden: no"#,
            ),
            (
                "webhook denied a value: hunter2, {Value:123456}",
                "webhook denied a value: (hidden), {Value:(hidden)}",
            ),
        ] {
            assert_eq!(message(given, &sent), expected);
        }
    }

    #[test]
    fn credential_is_hidden_whole_or_truncated() {
        let credentials = ["0123456789abcdef%2FHIJ", "0123456789abcdef/HIJ", "short"].map(String::from);
        let text = "0123456789abcdef/HIJ, 0123456789abcdef/H… and short, but not 0123 or sho";
        assert_eq!(
            hide_credentials(text, &credentials),
            "(hidden), (hidden)… and (hidden), but not 0123 or sho"
        );
    }
}
