use anyhow::{Result, anyhow};

use super::changing::{Change, ChangeFlags, ask_which};
use super::exit::Outcome;
use super::flags::{Global, distinct, image, ratio, secret_name, zone};
use crate::change::install;
use crate::change::install::request::{NAMESPACE, Request};
use crate::objects::{Resources, Selector, labels};
use crate::output::prompt;
use crate::pool::names::{Ambiguous, Noun, StartName};
use crate::pool::time::window::MOST_REPLICAS;

/// Create a warm pool
///
/// Makes the namespace (-n, default overprovisioning), a PriorityClass, the placeholders and a CPA.
/// The nodes, tolerations, size, image and priority are derived from the cluster unless flags give them.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  kubectl warmpool install
  kubectl warmpool install large --nodepool spaces --requests cpu=16,memory=64Gi
  kubectl warmpool install --dry-run -o yaml > pool.yaml")]
pub struct Args {
    /// The pool's name
    #[arg(default_value = "warmpool", value_parser = pool_name)]
    name: String,
    /// Use the nodes of this NodePool or node group [default: the only one]
    #[arg(long, value_name = "NAME")]
    nodepool: Option<String>,
    /// Use the nodes that match this label selector
    #[arg(short = 'l', long, conflicts_with = "nodepool")]
    selector: Option<Selector>,
    /// Keep a placeholder in each of these zones, and in no other
    #[arg(long, value_name = "ZONE,...", value_delimiter = ',', value_parser = zone)]
    zones: Vec<String>,

    /// Serve this workspacetemplate/NAME, workspace/NAME, deployment/NAME or pod/NAME: take its size and images (repeatable)
    #[arg(long = "for", value_name = "KIND/NAME")]
    starts: Vec<StartName>,
    /// The placeholder's size, such as cpu=8,memory=32Gi,nvidia.com/gpu=1
    #[arg(long, value_name = "LIST")]
    requests: Option<Resources>,
    /// An image to pre-pull; it must have /bin/sh (repeatable)
    #[arg(long, value_parser = image)]
    image: Vec<String>,
    /// A Secret in the pool's namespace to pull images with (repeatable)
    #[arg(long, value_name = "NAME", value_parser = secret_name)]
    image_pull_secret: Vec<String>,
    /// The least number of placeholders [default: 2, or one for each zone]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(i32).range(1..=MOST_REPLICAS.into()))]
    replicas: Option<i32>,
    /// The most placeholders [default: 3 more than --replicas]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(i32).range(1..))]
    max: Option<i32>,
    /// One placeholder for this many pool nodes [default: 4]
    #[arg(long, value_name = "N", value_parser = ratio)]
    nodes_per_replica: Option<f64>,
    /// The placeholders' priority [default: -10, or what the autoscaler and the users need]
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    priority: Option<i32>,
    /// Keep a fixed number of placeholders, with no CPA
    #[arg(long, conflicts_with_all = ["max", "nodes_per_replica", "cpa_image"])]
    no_cpa: bool,
    /// The pause image, from a private registry
    #[arg(long, value_name = "IMAGE", value_parser = image)]
    pause_image: Option<String>,
    /// CPA's image, from a private registry
    #[arg(long, value_name = "IMAGE", value_parser = image)]
    cpa_image: Option<String>,
    /// Go ahead although a pre-flight check objects
    #[arg(long)]
    force: bool,
    /// Wait until the pool is warm
    #[arg(long)]
    wait: bool,
    #[command(flatten)]
    change: ChangeFlags,
}

/// It is also a label value, and the start of other names.
fn pool_name(text: &str) -> Result<String, &'static str> {
    let valid = text.len() <= 47 && !text.contains('.') && labels::is_dns_subdomain(text);
    valid
        .then(|| text.into())
        .ok_or("expected at most 47 lower-case letters, digits and '-'; -n gives the namespace")
}

pub fn run(global: &Global, args: Args) -> Result<Outcome> {
    let request = Request {
        name: args.name,
        namespace: global.namespace().unwrap_or(NAMESPACE.into()),
        nodepool: args.nodepool,
        selector: args.selector,
        zones: distinct(args.zones),
        starts: args.starts,
        requests: args.requests,
        images: args.image,
        pull_secrets: args.image_pull_secret,
        replicas: args.replicas,
        max: args.max,
        nodes_per_replica: args.nodes_per_replica,
        priority: args.priority,
        no_cpa: args.no_cpa,
        pause_image: args.pause_image,
        cpa_image: args.cpa_image,
        force: args.force,
        wait: args.wait,
    };
    Change::new(global, &args.change)?.create(request, install::plan, ask)
}

fn ask(request: &mut Request, error: anyhow::Error) -> Result<()> {
    let (is_nodes, templates) = match error.downcast_ref::<Ambiguous>() {
        Some(ambiguous) => (ambiguous.noun == Noun::NodePool, ambiguous.candidates.clone()),
        None => return Err(error),
    };
    if !prompt::is_possible() {
        return Err(error.context(if is_nodes {
            "pass --nodepool"
        } else {
            "pass --for, once for each to serve"
        }));
    }
    if is_nodes {
        request.nodepool = Some(ask_which(error)?);
        return Ok(());
    }
    let chosen = prompt::choose("WorkspaceTemplate", &[&templates[..], &["all of them".into()]].concat())?;
    for name in if templates.contains(&chosen) { vec![chosen] } else { templates } {
        request.starts.push(name.parse().map_err(|problem: String| anyhow!(problem))?);
    }
    Ok(())
}
