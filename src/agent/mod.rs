//! The agent: it follows the pools' times, and serves metrics. It keeps no state.

mod endpoint;
mod gauges;
pub mod log;
mod pass;

use std::net::TcpListener;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};

use self::endpoint::Board;
use self::log::Log;
use self::log::say;
use crate::cluster::Cluster;

/// How long a write in hand is given to end, once the agent is told to stop. Nothing is lost if it does not.
const LAST_WRITE: Duration = Duration::from_secs(3);
const GLANCE: Duration = Duration::from_millis(20);

pub struct Agent {
    pub cluster: Cluster,
    /// The only namespace to look in.
    pub namespace: Option<String>,
    pub interval: Duration,
    pub stop: &'static AtomicBool,
}

impl Agent {
    /// One pass. It is an error if any pool could not be followed.
    pub fn once(&self) -> Result<()> {
        match pass::run(&self.cluster, self.namespace.as_deref(), true, self.stop, &mut Log::default()) {
            0 => Ok(()),
            count => bail!("the pass ended with {}", crate::text::count(count, "failure")),
        }
    }

    /// Runs until it is told to stop.
    pub fn keep_running(self, listener: Option<TcpListener>) -> Result<()> {
        let (board, agent) = (Arc::new(Board::new(self.interval)), Arc::new(self));
        let (own, posted) = (agent.clone(), board.clone());
        let follower = thread::spawn(move || {
            let mut log = Log::default();
            own.repeat(|| {
                pass::run(&own.cluster, own.namespace.as_deref(), false, own.stop, &mut log);
                posted.note_pass();
            })
        });
        let mut others = Vec::new();
        if let Some(listener) = listener {
            // In a thread of its own, so that a pool which keeps the pass waiting costs no metrics.
            let (own, posted) = (agent.clone(), board.clone());
            others.push(thread::spawn(move || {
                own.repeat(|| posted.post(gauges::read(&own.cluster, own.namespace.clone())))
            }));
            others.push(endpoint::serve(listener, board)?);
        }
        while !agent.is_stopping() {
            if (follower.is_finished() || others.iter().any(thread::JoinHandle::is_finished))
                && !agent.is_stopping()
            {
                bail!("a part of the agent has failed");
            }
            thread::sleep(GLANCE);
        }
        let told = Instant::now();
        while !follower.is_finished() && told.elapsed() < LAST_WRITE {
            thread::sleep(GLANCE);
        }
        say("stopped");
        Ok(())
    }

    fn is_stopping(&self) -> bool {
        self.stop.load(Ordering::Relaxed)
    }

    fn repeat(&self, mut step: impl FnMut()) {
        while !self.is_stopping() {
            let began = Instant::now();
            step();
            while began.elapsed() < self.interval && !self.is_stopping() {
                thread::sleep(GLANCE.max(self.interval / 100));
            }
        }
    }
}
