use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener, ToSocketAddrs};
use std::time::Duration;

use anyhow::{Context, Result};

use super::changing::{Change, ChangeFlags};
use super::exit::Outcome;
use super::flags::{Global, image, secret_name};
use super::interrupt::Interrupt;
use crate::agent::Agent;
use crate::agent::log::say;
use crate::change::agent::manifests::PORT;
use crate::change::agent::{self, Request};
use crate::cluster::{self, Cluster};
use crate::pool::names::NamePath;

/// The longest that one round of reads may take.
const DEADLINE: Duration = Duration::from_secs(25);

/// Follow schedules and times, and serve metrics
#[derive(clap::Args)]
#[command(after_help = "Examples:
  kubectl warmpool agent install --image registry.example/kubectl-warmpool:1
  kubectl warmpool agent run --once")]
pub struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Run the agent here
    ///
    /// Applies schedules, ends timed pauses and starts planned boosts, without asking. It keeps no
    /// state, so a missed pass or a second agent does no harm.
    Run {
        /// Make one pass and end, as from cron; exits 2 if a pool could not be followed
        #[arg(long, conflicts_with_all = ["listen", "interval"])]
        once: bool,
        /// Serve /metrics and /healthz here; :PORT means every interface [default: 127.0.0.1:9464]
        #[arg(long, value_name = "ADDRESS")]
        listen: Option<String>,
        /// The time from one pass to the next
        #[arg(long, value_name = "TIME", default_value = "30s", value_parser = interval)]
        interval: Duration,
    },
    /// Run the agent in the cluster, or bring it up to date
    ///
    /// Makes a Deployment, a Service and the least permissions, in the namespace of -n (default
    /// kubectl-warmpool). With --dry-run -o yaml it prints them. On a repeat, what no flag gives stays.
    Install {
        /// The pools that it may change, as NAME or NAMESPACE/NAME [default: all that there are now]
        #[arg(id = "pool", value_name = "POOL")]
        pools: Vec<NamePath>,
        /// The agent's image, in a registry that the cluster reaches
        #[arg(long, value_parser = image)]
        image: Option<String>,
        /// A Secret in the agent's namespace to pull it with (repeatable)
        #[arg(long, value_name = "NAME", value_parser = secret_name)]
        image_pull_secret: Vec<String>,
        #[command(flatten)]
        change: ChangeFlags,
    },
    /// Take the agent out of the cluster; pools and their schedules stay as they are
    Uninstall {
        #[command(flatten)]
        change: ChangeFlags,
    },
}

fn interval(text: &str) -> Result<Duration, String> {
    let allowed = Duration::from_millis(100)..=Duration::from_secs(120);
    Some(cluster::duration(text)?).filter(|it| allowed.contains(it)).ok_or("expected 100ms to 2m".into())
}

pub fn run(global: &Global, args: Args) -> Result<Outcome> {
    match args.command {
        Command::Run { once, listen, interval } => {
            let stop = Box::leak(Box::new(Interrupt::install()?)).defer();
            let cluster = Cluster::connect(&global.connection)?.unattended(DEADLINE)?;
            let mut agent = Agent { cluster, namespace: global.namespace(), interval, stop };
            if once {
                agent.once()?;
            } else {
                let listener = listener(listen.as_deref())?;
                say(&format!("following the pools at {}", agent.cluster.server));
                agent.cluster.start_clock();
                agent.keep_running(listener)?;
            }
            Ok(Outcome::Fine)
        }
        Command::Install { pools, image, image_pull_secret, change } => {
            let request =
                Request { namespace: global.namespace(), image, pull_secrets: image_pull_secret, pools };
            Change::new(global, &change)?.create(request, agent::install, |_, error| Err(error))
        }
        Command::Uninstall { change } => Change::new(global, &change)?.run(
            (),
            |snapshot, ()| agent::uninstall(snapshot, global.namespace().as_deref()),
            |_, error| Err(error),
        ),
    }
}

/// An address that nobody asked for may be another agent's, which is no reason to leave the pools alone.
fn listener(asked: Option<&str>) -> Result<Option<TcpListener>> {
    let bind = |address: &str| {
        let addresses: Vec<SocketAddr> = match address.strip_prefix(':').and_then(|port| port.parse().ok()) {
            Some(port) => vec![(Ipv6Addr::UNSPECIFIED, port).into(), (Ipv4Addr::UNSPECIFIED, port).into()],
            None => address.to_socket_addrs()?.collect(),
        };
        let listener = TcpListener::bind(addresses.as_slice())?;
        say(&format!("serving http://{}/metrics", listener.local_addr()?));
        anyhow::Ok(listener)
    };
    match asked {
        Some(address) => bind(address).map(Some).with_context(|| format!("cannot listen on {address}")),
        None => Ok(bind(&format!("127.0.0.1:{PORT}"))
            .inspect_err(|error| say(&format!("serving no metrics on port {PORT}: {error}")))
            .ok()),
    }
}
