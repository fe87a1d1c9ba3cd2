//! TIME, as `--until` and `--at` take it, and its zone.

use std::fmt;
use std::str::FromStr;

use anyhow::{Context, Result, ensure};
use jiff::civil::{Date, DateTime};
use jiff::tz::TimeZone;
use jiff::{Span, Timestamp, ZonedDateTime};
use serde::{Deserialize, Serialize};

use super::clock::{Clock, Day};

pub const UNNAMED_ZONE: &str = "this machine's time zone has no name such as Europe/Berlin; pass --time-zone";

/// A time zone that has a name, so that every machine reads it alike.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Zone(pub TimeZone);

impl Default for Zone {
    fn default() -> Self {
        Self(TimeZone::UTC)
    }
}

impl TryFrom<String> for Zone {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        let zone = TimeZone::get(name.trim()).ok().filter(|zone| zone.iana_name().is_some());
        zone.map(Self)
            .ok_or(format!("{name:?} is not a time zone, such as Europe/Berlin, America/Los_Angeles or UTC"))
    }
}

impl From<Zone> for String {
    fn from(zone: Zone) -> Self {
        zone.to_string()
    }
}

impl fmt::Display for Zone {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.0.iana_name().unwrap_or("UTC"))
    }
}

impl Zone {
    /// As a full date, such as `Thu 2027-01-07 08:30 CET`.
    pub fn show(&self, time: Timestamp) -> String {
        time.to_zoned_datetime(self.0.clone()).strftime("%a %Y-%m-%d %H:%M %Z").to_string()
    }
}

/// A point in time, with the zone that it was given in.
#[derive(Clone, Debug, PartialEq)]
pub struct Moment {
    pub time: Timestamp,
    pub zone: Zone,
}

impl fmt::Display for Moment {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.zone.show(self.time))
    }
}

/// When a pause is to end.
pub struct Until {
    pub when: When,
    pub zone: Zone,
}

impl Until {
    pub fn resolve(until: Option<&Self>, now: Timestamp) -> Result<Option<Moment>> {
        until.map(|it| it.when.after(now, &it.zone)).transpose().context("--until")
    }
}

#[derive(Clone, Debug)]
pub enum When {
    After(Span),
    /// The next time that the clock shows this, on that day if there is one.
    Next(Option<Day>, Clock),
    /// So many days from today.
    InDays(usize, Clock),
    Local(DateTime),
    Exact(Timestamp),
}

impl FromStr for When {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        const EXPECTED: &str = "expected a duration (3h), a clock time (12:00), a day and time (Thu 08:30) or a date (2027-03-04T08:30:00Z)";
        let text = text.trim();
        let clock = |text: &str| match text.trim().parse::<u32>() {
            Ok(number) => Err(format!("{number} could be {number}h or {number}:00; write one of those")),
            Err(_) => text.parse::<Clock>(),
        };
        if let Ok(exact) = text.parse().or(text.parse().map(|it: ZonedDateTime| it.timestamp())) {
            return Ok(Self::Exact(exact));
        } else if let Ok(span) = text.parse::<Span>()
            && !text.contains(':')
        {
            return Ok(Self::After(span));
        }
        let (first, rest) = text
            .split_once(' ')
            .or(text.split_once('T').filter(|(date, _)| date.contains('-')))
            .unwrap_or((text, ""));
        match (first.to_lowercase().as_str(), first.parse::<Date>(), first.parse::<Day>()) {
            (_, Ok(_), _) | (_, _, Ok(_)) | ("today" | "tomorrow", ..) if rest.is_empty() => {
                Err(format!("it lacks the time of day, as in '{first} 08:30'"))
            }
            ("today", ..) => Ok(Self::InDays(0, clock(rest)?)),
            ("tomorrow", ..) => Ok(Self::InDays(1, clock(rest)?)),
            (_, Ok(date), _) => Ok(Self::Local(text.parse().or(clock(rest).map(|it| it.on(date)))?)),
            (_, _, Ok(day)) => Ok(Self::Next(Some(day), clock(rest)?)),
            (.., Err(error)) if first.chars().all(char::is_alphabetic) && rest.contains(':') => Err(error),
            _ if text.contains(':') || text.parse::<u32>().is_ok() => Ok(Self::Next(None, clock(text)?)),
            _ => Ok(Self::Next(None, clock(text).or(Err(EXPECTED))?)),
        }
    }
}

impl When {
    /// `today` and `tomorrow` as their dates, for a time that is counted from another than `now`.
    pub fn dated(&self, now: Timestamp, zone: &Zone) -> Self {
        let mut dates = zone.0.to_datetime(now).date().series(Span::new().days(1));
        match self {
            Self::InDays(count, clock) => Self::Local(clock.on(dates.nth(*count).unwrap_or(Date::MAX))),
            other => other.clone(),
        }
    }

    /// It must come after `start`, and within a year.
    pub fn after(&self, start: Timestamp, zone: &Zone) -> Result<Moment> {
        let start = Timestamp::from_second(start.as_second())?.to_zoned_datetime(zone.0.clone());
        // A clock time occurs twice in the hour that repeats when daylight saving time ends.
        let local = |time: DateTime| {
            let ambiguous = zone.0.to_ambiguous_timestamp(time);
            let first = ambiguous.compatible()?;
            if first > start.timestamp() { Ok(first) } else { ambiguous.later() }
        };
        let days = || start.date().series(Span::new().days(1));
        let time = match self {
            Self::After(span) => start.checked_add(*span).map_or(Timestamp::MAX, |it| it.timestamp()),
            Self::Next(day, clock) => {
                let dates = days().filter(|date| day.is_none_or(|day| day == date.weekday().into()));
                dates
                    .flat_map(|date| local(clock.on(date)))
                    .find(|it| *it > start.timestamp())
                    .unwrap_or(Timestamp::MAX)
            }
            Self::InDays(count, clock) => local(clock.on(days().nth(*count).unwrap_or(Date::MAX)))?,
            Self::Local(time) => local(*time)?,
            Self::Exact(time) => Timestamp::from_second(time.as_second())?,
        };
        ensure!(
            time > start.timestamp(),
            "{} is not after {}",
            zone.show(time),
            zone.show(start.timestamp())
        );
        ensure!(
            time <= start.checked_add(Span::new().years(1))?.timestamp(),
            "that is more than a year ahead"
        );
        Ok(Moment { time, zone: zone.clone() })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// On the Saturday before Berlin's clocks go forward.
    fn read(typed: &str) -> Result<String, String> {
        let (now, zone) =
            ("2027-03-27T11:00:00Z".parse().unwrap(), Zone::try_from("europe/berlin".to_owned())?);
        typed.parse::<When>()?.after(now, &zone).map(|it| it.to_string()).map_err(|error| error.to_string())
    }

    #[test]
    fn each_form_gives_the_next_such_time_in_the_zone() {
        for (typed, meant) in [
            ("3h", "Sat 2027-03-27 15:00 CET"),
            ("1h30m", "Sat 2027-03-27 13:30 CET"),
            ("24h", "Sun 2027-03-28 13:00 CEST"),
            ("1d", "Sun 2027-03-28 12:00 CEST"),
            ("12:01", "Sat 2027-03-27 12:01 CET"),
            ("12:00", "Sun 2027-03-28 12:00 CEST"),
            ("5 pm", "Sat 2027-03-27 17:00 CET"),
            ("2:30", "Sun 2027-03-28 03:30 CEST"),
            ("Thu 8:30", "Thu 2027-04-01 08:30 CEST"),
            ("sat 11:00", "Sat 2027-04-03 11:00 CEST"),
            ("tomorrow 9am", "Sun 2027-03-28 09:00 CEST"),
            ("2027-04-01 8:30", "Thu 2027-04-01 08:30 CEST"),
            ("2027-04-01T08:30:00", "Thu 2027-04-01 08:30 CEST"),
            ("2027-04-01T08:30[America/New_York]", "Thu 2027-04-01 14:30 CEST"),
            ("2027-04-01T08:30:00-07:00", "Thu 2027-04-01 17:30 CEST"),
        ] {
            assert_eq!(read(typed).as_deref(), Ok(meant), "{typed}");
        }
    }

    #[test]
    fn repeated_hour_resolves_to_the_next_occurrence() {
        let zone = Zone::try_from("Europe/Berlin".to_owned()).unwrap();
        for typed in ["02:30", "Sun 02:30", "today 02:30", "2027-10-31 02:30"] {
            for (now, expected) in [("00:10", "00:30"), ("00:45", "01:30"), ("01:10", "01:30")] {
                let [now, expected] = [now, expected].map(|time| format!("2027-10-31T{time}:00Z"));
                let resolved = typed.parse::<When>().unwrap().after(now.parse().unwrap(), &zone).unwrap();
                assert_eq!(resolved.time.to_string(), expected, "{typed} at {now}");
            }
        }
    }

    #[test]
    fn a_mistake_is_named() {
        for (typed, named) in [
            ("12", "12h or 12:00"),
            ("25:00", "not a time of day"),
            ("Thr 08:30", "\"Thr\" is not a day"),
            ("Thu", "lacks the time"),
            ("2027-04-01", "lacks the time"),
            ("soon", "expected a duration"),
            ("", "expected a duration"),
            ("0s", "is not after"),
            ("-3h", "is not after"),
            ("today 9:00", "is not after"),
            ("2020-01-01T00:00:00Z", "is not after"),
            ("400d", "more than a year"),
            ("19000y", "more than a year"),
        ] {
            let error = read(typed).unwrap_err();
            assert!(error.contains(named), "{typed}: {error}");
        }
    }
}
