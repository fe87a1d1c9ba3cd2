//! Kubernetes quantities such as `500m`, `32Gi` and `1e3`, read exactly.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

/// An amount in billionths of a unit, the finest that Kubernetes keeps.
pub type Nanos = i128;

pub const UNIT: Nanos = 1_000_000_000;
pub const MILLI: Nanos = UNIT / 1000;
const LARGEST: Nanos = i64::MAX as Nanos * UNIT;
const BINARY_SUFFIXES: [&str; 6] = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
const DECIMAL_SUFFIXES: [&str; 10] = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];

/// A valid quantity, as it was written.
#[derive(Clone, PartialEq, prost::Message)]
pub struct Quantity {
    #[prost(string, tag = "1")]
    text: String,
}

impl Quantity {
    pub fn nanos(&self) -> Nanos {
        // Only protobuf fills the text unchecked, and the API server has validated that.
        parse(&self.text).unwrap_or(0)
    }
}

impl FromStr for Quantity {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match parse(text.trim()) {
            Some(_) => Ok(Self { text: text.trim().to_owned() }),
            None => Err(format!("{text:?} is not a quantity such as 2, 500m or 32Gi")),
        }
    }
}

impl fmt::Display for Quantity {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.text)
    }
}

/// Rounds away from zero to a whole nano and caps at 2^63-1 units, as apimachinery does.
fn parse(text: &str) -> Option<Nanos> {
    let unsigned = text.trim_prefix(['+', '-']);
    let (whole, rest) = split_digits(unsigned);
    let (fraction, suffix) = rest.strip_prefix('.').map_or(("", rest), split_digits);
    if whole.is_empty() && fraction.is_empty() {
        return None;
    }
    let (multiplier, exponent) = scale_of(suffix)?;

    let digits = whole.bytes().chain(fraction.bytes()).map(|digit| Nanos::from(digit - b'0'));
    let count = (whole.len() + fraction.len()) as i64;
    let point = whole.len() as i64 + i64::from(exponent) + 9;
    let above_point = point.clamp(0, count) as usize;
    // Forty zeros on either side already saturate or vanish.
    let zeros = |count: i64| std::iter::repeat_n(0, count.clamp(0, 40) as usize);

    let nanos = (digits.clone().take(above_point).chain(zeros(point - count)))
        .fold(0, |sum: Nanos, digit| (sum * 10 + digit).min(LARGEST));
    let (carry, inexact) = (digits.rev().take(count as usize - above_point).chain(zeros(-point))).fold(
        (0, false),
        |(carry, inexact), digit| {
            let product = digit * multiplier + carry;
            (product / 10, inexact || product % 10 != 0)
        },
    );
    let size = nanos.saturating_mul(multiplier).saturating_add(carry + Nanos::from(inexact)).min(LARGEST);
    Some(if text.starts_with('-') { -size } else { size })
}

fn split_digits(text: &str) -> (&str, &str) {
    text.split_at(text.bytes().take_while(u8::is_ascii_digit).count())
}

/// A suffix as a multiplier and a power of ten.
fn scale_of(suffix: &str) -> Option<(Nanos, i32)> {
    if let Some(index) = DECIMAL_SUFFIXES.iter().position(|known| *known == suffix) {
        return Some((1, index as i32 * 3 - 9));
    }
    if let Some(index) = BINARY_SUFFIXES.iter().position(|known| *known == suffix) {
        return Some((1 << (10 * (index + 1)), 0));
    }
    Some((1, suffix.strip_prefix(['e', 'E'])?.parse().ok()?))
}

fn is_bytes(resource: &str) -> bool {
    matches!(resource, "memory" | "ephemeral-storage") || resource.starts_with("hugepages-")
}

/// The shortest exact spelling of an amount of `resource`.
pub fn exact(resource: &str, nanos: Nanos) -> String {
    let binary = BINARY_SUFFIXES.iter().enumerate().map(|(i, suffix)| (UNIT << (10 * (i + 1)), *suffix));
    let decimal =
        DECIMAL_SUFFIXES.iter().enumerate().map(|(i, suffix)| (Nanos::pow(1000, i as u32), *suffix));
    let usable = |size| nanos != 0 && nanos % size == 0 && (size <= UNIT || is_bytes(resource));
    let (size, suffix) = binary.chain(decimal).filter(|(size, _)| usable(*size)).max().unwrap_or((UNIT, ""));
    format!("{}{suffix}", nanos / size)
}

/// An amount for people to read. Bytes that have no short spelling are cut to a tenth of a unit.
pub fn readable(resource: &str, nanos: Nanos) -> String {
    let exact = exact(resource, nanos);
    let unit = (1..=BINARY_SUFFIXES.len()).rev().find(|power| nanos >= UNIT << (10 * power));
    match unit {
        Some(power) if is_bytes(resource) && exact.len() > 6 => {
            let tenths = nanos * 10 / (UNIT << (10 * power));
            format!("{}.{}{}", tenths / 10, tenths % 10, BINARY_SUFFIXES[power - 1])
        }
        _ => exact,
    }
}

impl Serialize for Quantity {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.text)
    }
}

impl<'de> Deserialize<'de> for Quantity {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        // Manifests and custom resources also hold quantities as bare numbers.
        match serde_json::Value::deserialize(deserializer)? {
            serde_json::Value::String(text) => text.parse(),
            other => other.to_string().parse(),
        }
        .map_err(de::Error::custom)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_the_whole_grammar_exactly() {
        for (text, nanos) in [
            ("0", 0),
            ("+2", 2 * UNIT),
            ("-1.5", -1500 * MILLI),
            (".5", 500 * MILLI),
            ("5.", 5 * UNIT),
            ("47810m", 47810 * MILLI),
            ("100u", 100_000),
            ("3n", 3),
            ("0.1n", 1),
            ("1e-400", 1),
            ("1k", 1000 * UNIT),
            ("1E", UNIT * UNIT * UNIT),
            ("1E3", 1000 * UNIT),
            ("12e+2", 1200 * UNIT),
            ("1.5Gi", 3 * (UNIT << 29)),
            ("0.1Ki", 102_400 * MILLI),
            ("0.0000000000001Ki", 1),
            ("9007199254740993", 9_007_199_254_740_993 * UNIT),
            ("9Ei", LARGEST),
            ("1e400", LARGEST),
            ("0e400", 0),
        ] {
            assert_eq!(parse(text), Some(nanos), "{text}");
        }
    }

    #[test]
    fn refuses_what_is_not_a_quantity() {
        for text in
            ["", "Gi", "1K", "1GB", "1gi", "1 Gi", "1e", "1e1.5", "1.2.3", "--1", "0x10", "1_000", "１"]
        {
            assert_eq!(parse(text), None, "{text}");
        }
    }

    #[test]
    fn exact_spellings_read_back() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..5000 {
            let nanos =
                random.i128(0..1 << 20) * [1, MILLI, UNIT, UNIT << 20, UNIT * UNIT][random.usize(..5)];
            for resource in ["cpu", "memory"] {
                assert_eq!(parse(&exact(resource, nanos)), Some(nanos));
            }
        }
        assert_eq!(exact("cpu", 2048 * UNIT), "2048");
        assert_eq!(readable("memory", 193_044_768 * 1024 * UNIT), "184.1Gi");
    }
}
