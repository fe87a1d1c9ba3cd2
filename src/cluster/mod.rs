//! All contact with the cluster.

mod aws;
mod connect;
mod contents;
mod credentials;
pub mod endpoint;
mod inquiries;
mod kubeconfig;
mod lists;
mod paths;
mod proxy;
mod transport;
mod wire;
mod writes;

use std::time::Duration;

use anyhow::Result;
use futures_util::future::{try_join, try_join_all};
use tokio::runtime::Runtime;

use self::transport::Transport;
use crate::change::plan::Action;
use crate::objects::{ObjectRef, SignedDuration, Timestamp};
use crate::snapshot::{Origin, Snapshot, Wanted};

pub use kubeconfig::{ConnectionFlags, duration};

pub struct Cluster {
    pub context: Option<String>,
    pub server: String,
    namespace: String,
    target_flags: Vec<String>,
    transport: Transport,
    runtime: Runtime,
    /// The longest that a round of reads may take, the credential plugin included.
    deadline: Duration,
    clock: Clock,
}

/// The source of the current time.
enum Clock {
    System,
    /// The time of `--pretend-now`. It does not advance, so a slow run gives the same result as a fast one.
    Fixed(Timestamp),
    /// The system time plus this offset.
    Offset(SignedDuration),
}

fn runtime(threads: usize) -> Result<Runtime> {
    Ok(tokio::runtime::Builder::new_multi_thread().worker_threads(threads).enable_all().build()?)
}

impl Cluster {
    pub fn connect(flags: &ConnectionFlags) -> Result<Self> {
        let target = flags.target()?;
        let server = target.server();
        Ok(Self {
            deadline: Duration::MAX,
            clock: flags.pretend_now.map_or(Clock::System, Clock::Fixed),
            context: target.context,
            target_flags: flags.target_flags(),
            namespace: target.config.default_namespace.clone(),
            transport: Transport::new(target.config, server.clone(), flags.request_timeout),
            server,
            // Decoding keeps a few threads busy at most.
            runtime: runtime(2)?,
        })
    }

    /// For completion and the agent: reads give up at the deadline, and a credential plugin can neither ask nor print.
    pub fn unattended(mut self, deadline: Duration) -> Result<Self> {
        (self.deadline, self.transport.is_unattended) = (deadline, true);
        // Each thread keeps a heap of its own, which adds up in a process that lives long.
        Ok(Self { runtime: runtime(1)?, ..self })
    }

    pub fn link(&self) -> endpoint::Link<'_> {
        endpoint::Link { transport: &self.transport, runtime: &self.runtime }
    }

    pub fn now(&self) -> Timestamp {
        match self.clock {
            Clock::System => Timestamp::now(),
            Clock::Fixed(time) => time,
            Clock::Offset(offset) => Timestamp::now() + offset,
        }
    }

    /// Lets the time of `--pretend-now` advance from here on, for an agent that keeps running.
    pub fn start_clock(&mut self) {
        if let Clock::Fixed(time) = self.clock {
            self.clock = Clock::Offset(time.duration_since(Timestamp::now()));
        }
    }

    /// One that has read nothing yet.
    pub fn snapshot(&self, now: Timestamp) -> Result<Snapshot> {
        let origin = Origin {
            taken_at: Timestamp::from_second(now.as_second())?,
            context: self.context.clone(),
            namespace: self.namespace.clone(),
            assumed_complete: false,
            target_flags: self.target_flags.clone(),
        };
        self.runtime.block_on(self.transport.forget_refused_session());
        Ok(Snapshot::new(origin))
    }

    /// Answers the questions side by side. An error means that the server cannot be used at all.
    pub fn read(&self, snapshot: &mut Snapshot, Wanted { queries, inquiries }: Wanted) -> Result<()> {
        let answers = try_join_all(inquiries.iter().map(|it| inquiries::answer(&self.transport, it)));
        let both = try_join(lists::answer_all(&self.transport, queries), answers);
        let (lists, answers) =
            self.runtime.block_on(async { tokio::time::timeout(self.deadline, both).await })??;
        lists.into_iter().for_each(|(query, answer)| snapshot.answer(query, answer));
        inquiries
            .into_iter()
            .zip(answers)
            .for_each(|(inquiry, answer)| snapshot.answer_inquiry(inquiry, answer));
        Ok(())
    }

    /// Has the server validate each write, and store none. Returns its warnings.
    pub fn rehearse<'a>(&self, actions: impl Iterator<Item = &'a Action>) -> Result<Vec<String>> {
        let rehearsals = actions.map(|action| writes::rehearse(&self.transport, action));
        Ok(self.runtime.block_on(try_join_all(rehearsals))?.concat())
    }

    /// Carries out `action`. `precondition` runs between each read of its object and the write against that version.
    pub fn perform(&self, action: &Action, precondition: &dyn Fn() -> Result<()>) -> Result<()> {
        writes::perform(self.link(), action, precondition)
    }

    /// Gives up our ownership of the object's fields. Says whether we may.
    pub fn disown(&self, object: &ObjectRef) -> Result<bool> {
        self.runtime.block_on(writes::disown(&self.transport, object))
    }
}
