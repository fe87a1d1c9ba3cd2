//! The agent's log: a line for each change, and one when a trouble begins or ends.

use std::collections::BTreeMap;

use crate::objects::Timestamp;
use crate::output;

pub fn say(text: &str) {
    output::note(format!("{:.0} {text}", Timestamp::now()));
}

/// The troubles of the last pass, by what they are about.
#[derive(Default)]
pub struct Log(BTreeMap<String, String>);

impl Log {
    pub fn update(&mut self, troubles: BTreeMap<String, String>) {
        for (subject, trouble) in troubles.iter().filter(|(subject, it)| self.0.get(*subject) != Some(it)) {
            say(&format!("{subject}: {trouble}"));
        }
        for subject in self.0.keys().filter(|subject| !troubles.contains_key(*subject)) {
            say(&format!("{subject}: the trouble has passed"));
        }
        self.0 = troubles;
    }
}
