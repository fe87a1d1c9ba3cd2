//! Ctrl-C. The first one during a run lets the step in hand end, so that a class is never left deleted.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::Result;

use crate::output::prompt;

#[derive(Default)]
pub struct Interrupt {
    is_running: AtomicBool,
    is_raised: AtomicBool,
}

impl Interrupt {
    /// Takes over the process's signals, which can be done once.
    pub fn install() -> Result<Arc<Self>> {
        let interrupt = Arc::new(Self::default());
        let handled = interrupt.clone();
        ctrlc::set_handler(move || handled.handle())?;
        Ok(interrupt)
    }

    /// From now on the first signal only raises this flag.
    pub fn defer(&self) -> &AtomicBool {
        self.is_running.store(true, Ordering::Relaxed);
        &self.is_raised
    }

    fn handle(&self) {
        let message =
            match (self.is_running.load(Ordering::Relaxed), self.is_raised.swap(true, Ordering::Relaxed)) {
                (true, false) => return,
                (true, true) => "interrupted in the middle of a step. Run the same command again to finish.",
                (false, _) => prompt::NOTHING_CHANGED,
            };
        prompt::exit_interrupted(message);
    }
}
