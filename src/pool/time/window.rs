//! Some hours of some days, and how many placeholders they have.

use std::collections::BTreeSet;
use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::clock::{Clock, Day};
use crate::text;

/// A count above this is taken for a slip.
pub const MOST_REPLICAS: u16 = 10_000;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Window {
    /// The days on which it begins.
    pub days: BTreeSet<Day>,
    pub from: Clock,
    /// On the next day, if it is before `from`.
    pub to: Clock,
    pub replicas: u16,
}

impl FromStr for Window {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        const EXAMPLE: &str = "as in 'Mon-Fri 07:00-19:00=3'";
        let text = text.replace(['–', '—'], "-");
        let (when, count) =
            text.split_once('=').ok_or(format!("it lacks =N, the number of placeholders, {EXAMPLE}"))?;
        let replicas = count.trim().parse().ok().filter(|count| *count <= MOST_REPLICAS);
        let replicas = replicas
            .ok_or(format!("{:?} is not a number of placeholders from 0 to {MOST_REPLICAS}", count.trim()))?;
        if when.trim().is_empty() {
            return Err(format!("it has neither days nor times, {EXAMPLE}"));
        }
        if when.split([' ', '.']).any(|word| word.contains('-') && word.parse::<jiff::civil::Date>().is_ok())
        {
            return Err(format!("a window has days of the week and no dates, {EXAMPLE}"));
        }
        let (days, hours) = when.split_at(when.find(|it: char| it.is_ascii_digit()).unwrap_or(when.len()));
        if hours.contains(',')
            || hours.split('-').any(|it| it.trim().split(' ').any(|word| word.parse::<Day>().is_ok()))
        {
            return Err("it has one start and one end, at most a day apart; give a --window for each".into());
        }
        let hours = &hours.to_lowercase();
        let (first, last) =
            hours.split_once('-').map_or(("", ""), |(first, last)| (first.trim(), last.trim()));
        // Such a time could be on either clock.
        let is_open = |time: &str| !time.starts_with('0') && !time.ends_with('m');
        let (from, to) = match hours.split_once('-') {
            _ if hours.is_empty() => (Clock::START, Clock::END),
            Some((from, to)) => (from.parse()?, to.parse()?),
            None => return Err(format!("{:?} needs a start and an end, {EXAMPLE}", hours.trim())),
        };
        if from == Clock::END {
            return Err("it cannot begin at 24:00; use 00:00 of the next day".into());
        } else if from == to {
            return Err(format!("it begins and ends at {from}; for whole days, leave the times out"));
        } else if is_open(first)
            && last.contains("pm")
            && format!("{first}pm").parse().is_ok_and(|it: Clock| it != from && it < to)
        {
            return Err(format!("{first} could be am or pm; write which"));
        } else if to < from && from <= Clock::NOON && is_open(last) && to.to_string() != last {
            return Err(format!(
                "{:?} would run past midnight; write 9-17 or 9am-5pm, or {from}-{to} if that is meant",
                hours.trim()
            ));
        }
        Ok(Self { days: days_in(days)?, from, to, replicas })
    }
}

fn days_in(text: &str) -> Result<BTreeSet<Day>, String> {
    let mut days = BTreeSet::new();
    for part in text.trim().to_lowercase().split(',').map(str::trim) {
        let range = match part {
            "" if text.trim().is_empty() => "mon-sun",
            "daily" | "everyday" | "every day" | "*" => "mon-sun",
            "weekday" | "weekdays" => "mon-fri",
            "weekend" | "weekends" => "sat-sun",
            range => range,
        };
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        let (first, last): (Day, Day) = (first.parse()?, last.parse()?);
        days.extend(std::iter::successors(Some(first), |day| (*day != last).then(|| day.next())));
    }
    Ok(days)
}

impl fmt::Display for Window {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let days = Vec::from_iter(self.days.iter().copied());
        let runs = days.chunk_by(|day, following| day.next() == *following).map(|run| match run {
            [first, _, .., last] => format!("{first}-{last}"),
            few => text::joined(few, ","),
        });
        write!(f, "{} {}-{}={}", text::joined(runs, ","), self.from, self.to, self.replicas)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn windows_are_read_as_people_type_them() {
        for (typed, meant) in [
            ("mon-fri 7:00-19:00=3", "Mon-Fri 07:00-19:00=3"),
            (" Sat, Sun  09:30 – 24:00 = 1 ", "Sat,Sun 09:30-24:00=1"),
            ("daily 22:00-6:00=2", "Mon-Sun 22:00-06:00=2"),
            ("Mon 9-5pm=1", "Mon 09:00-17:00=1"),
            ("Mon 9:00-05:00=1", "Mon 09:00-05:00=1"),
            ("Mon 12pm-10am=1", "Mon 12:00-10:00=1"),
            ("7-19=2", "Mon-Sun 07:00-19:00=2"),
            ("weekends=0", "Sat,Sun 00:00-24:00=0"),
            ("FRIDAY-tues 12am-12:30PM=4", "Mon,Tue,Fri-Sun 00:00-12:30=4"),
            ("thurs,Mondays,we 9am-5pm=1", "Mon,Wed,Thu 09:00-17:00=1"),
        ] {
            let window: Window = typed.parse().unwrap();
            assert_eq!(window.to_string(), meant);
            assert_eq!(meant.parse(), Ok(window));
        }
    }

    #[test]
    fn a_mistake_is_named() {
        for (typed, named) in [
            ("Mon-Fri 07:00-19:00", "lacks =N"),
            ("Mon-Fry 07:00-19:00=3", "\"fry\" is not a day"),
            ("T 07:00-19:00=3", "\"t\" is not a day"),
            ("Mon, 07:00-19:00=3", "\"\" is not a day"),
            ("Mon 07:00-25:00=3", "\"25:00\" is not a time"),
            ("Mon 7:5-9:00=3", "\"7:5\" is not a time"),
            ("Mon 13pm-14pm=3", "\"13pm\" is not a time"),
            ("Mon 07:00=3", "needs a start and an end"),
            ("Mon 07:00-7:00=3", "begins and ends"),
            ("Mon 24:00-7:00=3", "cannot begin"),
            ("Mon 9-5=3", "past midnight"),
            ("Mon 9:00-5:00=3", "past midnight"),
            ("Mon 9am-5=3", "past midnight"),
            ("Mon 1-5pm=3", "am or pm"),
            ("Fri 18:00-Mon 06:00=0", "a --window for each"),
            ("Mon 7:00-12:00,13:00-19:00=3", "a --window for each"),
            ("Mon 07:00-19:00=-1", "\"-1\" is not a number"),
            ("=3", "neither days nor times"),
        ] {
            let error = typed.parse::<Window>().unwrap_err();
            assert!(error.contains(named), "{typed}: {error}");
        }
    }
}
