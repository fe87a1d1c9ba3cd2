use anyhow::Result;

use super::changing::{ChangeFlags, change_pools, one_pool};
use super::exit::Outcome;
use super::flags::{Global, distinct, image, ratio, zone};
use crate::change::set;
use crate::change::set::settings::Settings;
use crate::objects::{ResourceList, Selector, resource_list};
use crate::pool::names::{NamePath, StartName};
use crate::pool::record::FormulaSettings;

/// Change a pool's starts, size, images, nodes or CPA formula
///
/// Placeholders are replaced one at a time. With no flag, it finishes a rollout that was interrupted.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  kubectl warmpool set --requests cpu=16,memory=64Gi
  kubectl warmpool set --add-image registry.example/notebook:2 --dry-run
  kubectl warmpool set --max 8 --nodes-per-replica 3")]
pub struct Args {
    /// NAME or NAMESPACE/NAME [default: the only pool]
    pool: Option<NamePath>,
    /// Serve exactly these starts: add their images, and grow to hold the largest (repeatable)
    #[arg(long = "for", value_name = "KIND/NAME")]
    starts: Vec<StartName>,

    /// Use the nodes that match this label selector, in place of the present ones
    #[arg(short = 'l', long, alias = "node-selector")]
    selector: Option<Selector>,

    /// Keep a placeholder in each of these zones, and in no other; `any` lifts that
    #[arg(long, value_name = "ZONE,...", value_delimiter = ',', value_parser = zone)]
    zones: Vec<String>,

    /// The placeholder's size, such as cpu=8,memory=32Gi; other resources stay, and 0 removes one
    #[arg(long, value_name = "LIST", value_parser = resource_list)]
    requests: Option<ResourceList>,
    /// Pre-pull exactly these images (repeatable)
    #[arg(long, value_parser = image, conflicts_with_all = ["add_image", "remove_image"])]
    image: Vec<String>,
    /// Also pre-pull this image (repeatable)
    #[arg(long, value_name = "IMAGE", value_parser = image)]
    add_image: Vec<String>,
    /// No longer pre-pull this image (repeatable)
    #[arg(long, value_name = "IMAGE", value_parser = image)]
    remove_image: Vec<String>,
    /// Take karpenter.sh/do-not-disrupt off the placeholders, so that their nodes can expire
    #[arg(long)]
    allow_disruption: bool,

    /// The most placeholders that CPA asks for
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(i64).range(1..))]
    max: Option<i64>,
    /// One placeholder for this many nodes; alone, it turns --cores-per-replica off
    #[arg(long, value_name = "N", value_parser = ratio)]
    nodes_per_replica: Option<f64>,
    /// One placeholder for this many cores; alone, it turns --nodes-per-replica off
    #[arg(long, value_name = "N", value_parser = ratio)]
    cores_per_replica: Option<f64>,
    /// Go ahead although the placeholder fits on no present node, seems to lack a unit, or could preempt real pods
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    change: ChangeFlags,
}

pub fn run(global: &Global, args: Args) -> Result<Outcome> {
    let settings = Settings {
        allow_disruption: args.allow_disruption,
        starts: args.starts,
        selector: args.selector,
        zones: (!args.zones.is_empty())
            .then(|| if args.zones == ["any"] { Vec::new() } else { distinct(args.zones) }),
        requests: args.requests.unwrap_or_default(),
        images: args.image,
        add_images: args.add_image,
        remove_images: args.remove_image,
        formula: FormulaSettings {
            max: args.max,
            nodes_per_replica: args.nodes_per_replica,
            cores_per_replica: args.cores_per_replica,
            ..FormulaSettings::default()
        },
    };
    change_pools(global, &args.change, one_pool(args.pool, global), |snapshot, choice| {
        set::plan(snapshot, choice, &settings, args.force)
    })
}
