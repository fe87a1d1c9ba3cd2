//! Small pieces of wording that messages share.

use std::borrow::Borrow;
use std::fmt;

use jiff::SignedDuration;

/// A message of several lines. Only these breaks are shown, so text from the cluster cannot start a line.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Lines(pub Vec<Line>);

#[derive(Clone, Debug, PartialEq)]
pub enum Line {
    Text(String),
    /// Something to paste, which is never wrapped.
    Command(String),
    Item(String),
}

impl Lines {
    pub fn new(first: impl Into<String>) -> Self {
        Self::default().and(first)
    }

    /// The error and its causes, which continue one line unless they are `Lines` themselves.
    pub fn of(error: &anyhow::Error) -> Self {
        let parts = error
            .chain()
            .map(|link| link.downcast_ref::<Self>().cloned().unwrap_or_else(|| Self::new(link.to_string())));
        let join = |mut outer: Self, inner: Self| {
            let lead = outer.0.pop().map_or_default(|last| format!("{last}: "));
            outer.then(inner.after(&lead))
        };
        parts.reduce(join).unwrap_or_default()
    }

    /// With this text at the start of the first line.
    pub fn after(mut self, lead: &str) -> Self {
        self.0.iter_mut().take(1).for_each(|first| *first = Line::Text(format!("{lead}{first}")));
        self
    }

    pub fn then(mut self, more: Self) -> Self {
        self.0.extend(more.0);
        self
    }

    pub fn and(self, line: impl Into<String>) -> Self {
        self.then(Self(vec![Line::Text(line.into())]))
    }

    pub fn with_command(self, command: &str) -> Self {
        self.then(Self(vec![Line::Command(command.into())]))
    }

    pub fn with_list(self, items: impl IntoIterator<Item = impl fmt::Display>) -> Self {
        self.then(Self(items.into_iter().map(|item| Line::Item(item.to_string())).collect()))
    }
}

impl fmt::Display for Line {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Text(text) => f.write_str(text),
            Self::Command(command) => write!(f, "  {command}"),
            Self::Item(item) => write!(f, "  - {item}"),
        }
    }
}

impl fmt::Display for Lines {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&joined(&self.0, " "))
    }
}

impl std::error::Error for Lines {}

/// Why something is so. Its words may change; its code, the name of its variant, is stable.
pub trait Reason: fmt::Display {
    fn code(&self) -> &'static str;
}

impl<T: fmt::Display> Reason for T
where
    for<'a> &'a T: Into<&'static str>,
{
    fn code(&self) -> &'static str {
        self.into()
    }
}

/// Serializes a flattened field as `reason` and `code`.
pub fn with_code<S: serde::Serializer>(reason: &impl Reason, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_map([("reason", reason.to_string().as_str()), ("code", reason.code())])
}

/// Serializes a value as the text that it displays, or as `null`.
pub fn as_string<S: serde::Serializer>(
    value: &Option<impl fmt::Display>,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    serde::Serialize::serialize(&value.as_ref().map(ToString::to_string), serializer)
}

pub fn joined(items: impl IntoIterator<Item = impl fmt::Display>, separator: &str) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(separator)
}

/// `1 node`, `2 nodes`.
pub fn count(number: impl TryInto<u64>, noun: &str) -> String {
    match number.try_into().unwrap_or(0) {
        1 => format!("1 {noun}"),
        number => format!("{number} {noun}s"),
    }
}

/// The first few names, and how many more there are.
pub fn some_of<S: Borrow<str>>(names: &[S]) -> String {
    const SHOWN: usize = 3;
    match names.len() {
        length if length <= SHOWN + 1 => names.join(", "),
        length => format!("{} and {} more", names[..SHOWN].join(", "), length - SHOWN),
    }
}

/// A length of time in its two largest units, such as `5m` or `2d3h`.
pub fn span(duration: impl TryInto<SignedDuration>) -> String {
    let seconds = duration.try_into().map_or(i64::MAX, |duration| duration.as_secs().max(0));
    let parts =
        [(seconds / 86400, 'd'), (seconds / 3600 % 24, 'h'), (seconds / 60 % 60, 'm'), (seconds % 60, 's')];
    let largest =
        parts.iter().skip_while(|(amount, _)| *amount == 0).take(2).filter(|(amount, _)| *amount != 0);
    let text: String = largest.map(|(amount, unit)| format!("{amount}{unit}")).collect();
    if text.is_empty() { "0s".into() } else { text }
}

pub fn seconds(count: i64) -> String {
    span(SignedDuration::from_secs(count))
}

/// A command that is safe to paste into a POSIX shell, whatever the words hold.
pub fn command<S: AsRef<str>>(words: impl IntoIterator<Item = S>) -> String {
    let quote = |word: S| {
        let word = word.as_ref();
        let plain = |c: char| c.is_ascii_alphanumeric() || "-_./=:,@+".contains(c);
        if !word.is_empty() && word.chars().all(plain) {
            word.to_owned()
        } else {
            format!("'{}'", word.replace('\'', r"'\''"))
        }
    };
    words.into_iter().map(quote).collect::<Vec<_>>().join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn commands_split_back_into_their_words() {
        let words = ["kubectl", "a=b", "", "it's", "$(id)", "a b;c", "`x`", "\\", "*"];
        assert_eq!(shlex::split(&command(words)).unwrap(), words);
        assert_eq!(command(["label", "a/b=c", "$x"]), "label a/b=c '$x'");
    }

    #[test]
    fn spans_keep_two_units() {
        let shown = [0, 59, 300, 3661, 90_000].map(|seconds| span(SignedDuration::from_secs(seconds)));
        assert_eq!(shown, ["0s", "59s", "5m", "1h1m", "1d1h"]);
    }
}
