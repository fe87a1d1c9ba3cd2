//! `verify` as text.

use super::Report;
use super::page::{Page, Tone};
use crate::change::verify::probe::Verification;

impl Report for Verification {
    fn write(&self, page: &mut Page, _wide: bool) {
        let verdict = match &self.failure {
            Some(failure) => Tone::Bad.paint("the probe did not start").and(format!(": {failure}")),
            None if self.warm => Tone::Good.paint("the start was warm"),
            None => Tone::Bad.paint("the start was cold"),
        };
        page.paragraph(0, Tone::Strong.paint(format!("{}: ", self.pool)).and(verdict));
        page.field("Shaped like", &self.start);
        if let Some(node) = &self.node {
            page.field("Node", node);
            page.field(
                "Preempted",
                if self.preempted.is_empty() { "nothing".into() } else { self.preempted.join(", ") },
            );
            page.field("Image", if self.pulled { "had to be pulled" } else { "was there" });
        }
        let seconds = &self.seconds;
        for (step, at) in [
            ("Scheduled", seconds.scheduled),
            ("Started", seconds.started),
            ("Pool refilled", seconds.refilled),
        ] {
            at.into_iter().for_each(|at| page.field(step, format!("after {at:.1}s")));
        }
    }
}
