//! A day of the week, and a time of day.

use std::fmt;
use std::str::FromStr;

use jiff::SignedDuration;
use jiff::civil::{Date, DateTime, Weekday};
use serde::{Deserialize, Serialize};

const DAYS: [&str; 7] = ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"];

/// Monday is the first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Day(usize);

impl Day {
    pub fn all() -> impl Iterator<Item = Self> {
        (0..DAYS.len()).map(Self)
    }

    pub fn next(self) -> Self {
        Self((self.0 + 1) % DAYS.len())
    }
}

impl From<Weekday> for Day {
    fn from(day: Weekday) -> Self {
        Self(day.to_monday_zero_offset() as usize)
    }
}

impl FromStr for Day {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let word = text.trim().to_lowercase();
        let stem = word.strip_suffix('s').filter(|it| it.len() >= 3).unwrap_or(&word);
        let found = DAYS.iter().position(|name| stem.len() >= 2 && name.to_lowercase().starts_with(stem));
        found.map(Self).ok_or(format!(
            "{:?} is not a day; expected one of Mon, Tue, Wed, Thu, Fri, Sat, Sun",
            text.trim()
        ))
    }
}

impl fmt::Display for Day {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&DAYS[self.0][..3])
    }
}

/// Minutes on the clock, from 00:00 to 24:00.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Clock(u16);

impl Clock {
    pub const START: Self = Self(0);
    pub const NOON: Self = Self(12 * 60);
    pub const END: Self = Self(24 * 60);

    pub fn of_hour(hour: usize) -> Self {
        Self(hour.min(24) as u16 * 60)
    }

    pub fn on(self, date: Date) -> DateTime {
        DateTime::from(date).saturating_add(SignedDuration::from_mins(self.0.into()))
    }
}

impl FromStr for Clock {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let word = text.trim().to_lowercase();
        let half = [("am", 0), ("pm", 12)]
            .into_iter()
            .find_map(|(mark, hours)| Some((word.strip_suffix(mark)?.trim_end(), hours)));
        let digits = half.map_or(word.as_str(), |(digits, _)| digits);
        let (hour, minute) = digits.split_once(':').unwrap_or((digits, "00"));
        let number =
            |text: &str| text.parse::<u16>().ok().filter(|_| text.len() <= 2 && !text.starts_with('+'));
        let hour = number(hour).and_then(|hour| match half {
            Some((_, added)) => (1..=12).contains(&hour).then_some(hour % 12 + added),
            None => Some(hour),
        });
        let minute = number(minute).filter(|it| *it < 60 && minute.len() == 2);
        let clock = hour.zip(minute).map(|(hour, minute)| Self(hour * 60 + minute));
        clock
            .filter(|it| *it <= Self::END)
            .ok_or(format!("{:?} is not a time of day, such as 7:00, 19:30 or 7pm", text.trim()))
    }
}

impl fmt::Display for Clock {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{:02}:{:02}", self.0 / 60, self.0 % 60)
    }
}

macro_rules! stored_as_text {
    ($($name:ident),*) => {$(
        impl From<$name> for String {
            fn from(value: $name) -> Self {
                value.to_string()
            }
        }

        impl TryFrom<String> for $name {
            type Error = String;

            fn try_from(text: String) -> Result<Self, String> {
                text.parse()
            }
        }
    )*};
}
stored_as_text!(Day, Clock);
