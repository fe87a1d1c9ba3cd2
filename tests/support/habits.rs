//! Made-up weeks of users who start notebooks. Times are Unix seconds, and clocks are in UTC.

use fastrand::Rng;
use serde_json::Value;

use super::api::each;

pub const HOUR: i64 = 3600;
pub const DAY: i64 = 24 * HOUR;

#[derive(Clone, Copy, Debug, PartialEq)]
#[allow(dead_code, reason = "the benchmark uses the rest")]
pub enum Habit {
    /// A morning rush, a smaller one after lunch, and a few stragglers.
    Office,
    /// Two such offices, nine hours apart.
    TwoZones,
    /// A class on Tuesday morning and Thursday afternoon, and some homework.
    Classes,
    Flat,
}

pub struct Visit {
    pub comes: i64,
    pub stays: i64,
}

/// Monday is 0.
pub fn weekday(time: i64) -> i64 {
    (time.div_euclid(DAY) + 3) % 7
}

/// `each_day` is the mean on a busy day.
pub fn visits(habit: Habit, each_day: f64, days: std::ops::Range<i64>, seed: u64) -> Vec<Visit> {
    let (random, mut all) = (&mut Rng::with_seed(seed), Vec::new());
    let normal = |random: &mut Rng| (0..12).map(|_| random.f64()).sum::<f64>() - 6.0;
    for day in days {
        let office = if weekday(day * DAY) < 5 { 1.0 } else { 0.04 };
        // Each is a share of the day's users, their mean hour, and its spread.
        let rushes = |late: f64, share: f64| {
            [(0.55, 9.0, 0.8), (0.28, 13.8, 1.0), (0.15, 13.0, 3.0), (0.02, 12.0, 7.0)]
                .map(|(part, hour, spread)| (share * office * part, hour + late, spread))
        };
        let waves = match (habit, weekday(day * DAY)) {
            (Habit::Office, _) => rushes(0.0, 1.0).into(),
            (Habit::TwoZones, _) => [rushes(-2.0, 0.5), rushes(7.0, 0.5)].concat(),
            (Habit::Classes, 1) => vec![(0.9, 10.1, 0.15), (0.1, 16.0, 3.0)],
            (Habit::Classes, 3) => vec![(0.9, 14.1, 0.15), (0.1, 16.0, 3.0)],
            (Habit::Classes, _) => vec![(0.08, 16.0, 3.0)],
            (Habit::Flat, _) => vec![(1.0, 12.0, 100.0)],
        };
        let busy = 1.0 + 0.1 * normal(random);
        for (share, hour, spread) in waves {
            let mut sum = -random.f64().ln();
            while sum < share * each_day * busy {
                let comes = ((hour + spread * normal(random)).rem_euclid(24.0) * HOUR as f64) as i64;
                let stays = (2.5 * HOUR as f64 * (0.6 * normal(random)).exp()) as i64;
                all.push(Visit { comes: day * DAY + comes, stays: stays.max(900) });
                sum -= random.f64().ln();
            }
        }
    }
    all.sort_by_key(|it| it.comes);
    all
}

/// The placeholders at each time under the `advice` of a report in UTC.
pub fn schedule_of(advice: &Value) -> impl Fn(i64) -> usize + use<> {
    let number = |value: &Value| value.as_u64().unwrap() as usize;
    let mut counts = [number(&advice["otherwise"]); 7 * 24];
    for window in each(&advice["windows"]) {
        let [from, to] = ["from", "to"]
            .map(|it| window[it].as_str().unwrap().strip_suffix(":00").unwrap().parse::<usize>().unwrap());
        for day in
            each(&window["days"]).map(|it| "MonTueWedThuFriSatSun".find(it.as_str().unwrap()).unwrap() / 3)
        {
            for hour in (from..if to > from { to } else { to + 24 })
                .map(|hour| (day * 24 + hour) % counts.len())
                .collect::<Vec<_>>()
            {
                counts[hour] = counts[hour].max(number(&window["replicas"]));
            }
        }
    }
    let (lead, at) = (advice["leadSeconds"].as_i64().unwrap(), move |time: i64| {
        counts[(weekday(time) * 24 + time % DAY / HOUR) as usize]
    });
    move |time| at(time).max(at(time + lead))
}
