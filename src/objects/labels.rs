//! The API server's rules for names, label keys and label values.

fn is_word(text: &str, inner: impl Fn(u8) -> bool, edge: impl Fn(u8) -> bool) -> bool {
    let bytes = text.as_bytes();
    bytes.first().is_some_and(|first| edge(*first))
        && bytes.last().is_some_and(|last| edge(*last))
        && bytes.iter().all(|byte| edge(*byte) || inner(*byte))
}

fn is_label_word(text: &str) -> bool {
    text.len() <= 63 && is_word(text, |byte| b"-_.".contains(&byte), |byte| byte.is_ascii_alphanumeric())
}

/// Whether `text` can name an object, or prefix a label key.
pub fn is_dns_subdomain(text: &str) -> bool {
    let edge = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit();
    text.len() <= 253 && text.split('.').all(|part| is_word(part, |byte| byte == b'-', edge))
}

const WORD_RULE: &str =
    "at most 63 letters, digits, '-', '_' or '.', starting and ending with a letter or digit";

pub fn check_key(key: &str) -> Result<(), String> {
    match key.split_once('/') {
        Some((prefix, _)) if !is_dns_subdomain(prefix) => {
            Err(format!("{key:?} is not a valid key: the part before '/' must be a lower-case DNS name"))
        }
        Some((_, name)) if is_label_word(name) => Ok(()),
        None if is_label_word(key) => Ok(()),
        _ => Err(format!("{key:?} is not a valid key: its name must be {WORD_RULE}")),
    }
}

pub fn check_value(value: &str) -> Result<(), String> {
    if value.is_empty() || is_label_word(value) {
        return Ok(());
    }
    Err(format!("{value:?} is not a valid value: it must be {WORD_RULE}"))
}
