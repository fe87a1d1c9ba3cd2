//! What every change does on the terminal: ask, show, confirm and report.

use std::cell::OnceCell;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail};
use serde_json::{Value, json};

use super::exit::Outcome;
use super::flags::Global;
use super::interrupt::Interrupt;
use crate::change::aftermath;
use crate::change::choice::Choice;
use crate::change::plan::Plan;
use crate::cluster::{self, Cluster};
use crate::engine::planning::{Planned, Planner};
use crate::engine::rounds;
use crate::engine::run::{Notice, Run};
use crate::output::plan::Proposal;
use crate::output::{self, Format, Report, data, prompt};
use crate::pool::names::{Ambiguous, NamePath};
use crate::snapshot::Snapshot;
use crate::text::Lines;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum DryRun {
    /// Make the change
    None,
    /// Only show the plan
    Client,
    /// Also check permissions and have the server validate each write
    Server,
}

#[derive(clap::Args)]
pub struct ChangeFlags {
    /// Do not ask for confirmation
    #[arg(short, long, display_order = 800)]
    pub yes: bool,
    /// Show the plan and write nothing; =client also skips the server's checks
    #[arg(long, value_name = "MODE", num_args = 0..=1, require_equals = true, display_order = 801)]
    #[arg(
        default_value = "none",
        default_missing_value = "server",
        hide_default_value = true,
        hide_possible_values = true
    )]
    pub dry_run: DryRun,
    /// The longest that each wait may take; 0 for no limit
    #[arg(long, value_name = "TIME", default_value = "10m", value_parser = cluster::duration, display_order = 802)]
    pub timeout: Duration,
    /// Print the plan, or what it gives, in this format
    #[arg(short, long, value_name = "FORMAT", display_order = 803)]
    pub output: Option<Format>,
}

/// `[POOL] | --all`.
#[derive(clap::Args)]
pub struct PoolsFlags {
    /// NAME or NAMESPACE/NAME [default: the only pool]
    pool: Option<NamePath>,
    /// Every pool
    #[arg(long, conflicts_with = "pool")]
    all: bool,
}

impl PoolsFlags {
    pub fn choice(self, global: &Global) -> Choice {
        Choice { all: self.all, ..one_pool(self.pool, global) }
    }
}

pub fn one_pool(name: Option<NamePath>, global: &Global) -> Choice {
    Choice { name, namespace: global.namespace(), all: false }
}

/// On a terminal, lets the user settle an ambiguous name. Any other error is passed on.
pub fn ask_which(error: anyhow::Error) -> Result<String> {
    match error.downcast_ref::<Ambiguous>() {
        Some(Ambiguous { noun, candidates }) if prompt::is_possible() => {
            prompt::choose(&noun.to_string(), candidates)
        }
        _ => Err(error),
    }
}

pub fn ask_which_path(error: anyhow::Error) -> Result<NamePath> {
    ask_which(error)?.parse().map_err(anyhow::Error::msg)
}

/// Runs a change whose only open question can be which pool is meant.
pub fn change_pools(
    global: &Global,
    flags: &ChangeFlags,
    choice: Choice,
    plan: impl Fn(&Snapshot, &Choice) -> Result<Plan>,
) -> Result<Outcome> {
    let picked = OnceCell::new();
    let ask = |choice: &mut Choice, error| {
        if picked.get().is_some() {
            return Err(error);
        }
        let chosen = ask_which_path(error)?;
        choice.name = Some(picked.get_or_init(|| chosen).clone());
        Ok(())
    };
    // After an uninstall, the same words could mean the pool that is left.
    Change::new(global, flags)?.run(choice, plan, ask).map_err(|error| match picked.get() {
        Some(pool) => {
            Lines::of(&error).and(format!("The pool was {pool}; name it in any further command.")).into()
        }
        _ => error,
    })
}

pub struct Change<'a> {
    pub cluster: Cluster,
    flags: &'a ChangeFlags,
    interrupt: Arc<Interrupt>,
}

/// For an error before the first write.
fn unchanged(error: anyhow::Error) -> anyhow::Error {
    Lines::of(&error).and("Nothing was changed.").into()
}

impl<'a> Change<'a> {
    pub fn new(global: &Global, flags: &'a ChangeFlags) -> Result<Self> {
        Ok(Self { interrupt: Interrupt::install()?, cluster: Cluster::connect(&global.connection)?, flags })
    }

    pub fn planner(&self) -> Planner<'_> {
        Planner { cluster: &self.cluster, asks_server: self.flags.dry_run != DryRun::Client }
    }

    pub fn runner<'r>(&'r self, report: &'r dyn Fn(Notice)) -> Run<'r> {
        Run {
            cluster: &self.cluster,
            timeout: self.flags.timeout,
            interrupted: self.interrupt.defer(),
            report,
        }
    }

    /// `ask` gets each error of planning, and either completes the request or returns the error.
    pub fn run<R>(
        &self,
        mut request: R,
        make_plan: impl Fn(&Snapshot, &R) -> Result<Plan>,
        ask: impl Fn(&mut R, anyhow::Error) -> Result<()>,
    ) -> Result<Outcome> {
        let make_plan = |snapshot: &Snapshot, request: &R| Ok((make_plan(snapshot, request)?, ()));
        let planned = self.plan(&mut request, make_plan, ask)?;
        let remake = |snapshot: &Snapshot| make_plan(snapshot, &request);
        let pool_outcome = planned.plan.ensure_no_pool_failed().map(|()| Outcome::Fine);
        let Some(Planned { plan, .. }) = self.agree(planned, remake)? else { return pool_outcome };
        let next = || Ok(self.agree(self.planner().further(remake)?, remake)?.map(|planned| planned.plan));
        self.runner(&output::plan::show_progress).to_the_end(&plan, next)?;
        self.report(&plan).and(pool_outcome)
    }

    /// The same for a plan that comes with manifests, which `--dry-run -o yaml` prints in its place.
    pub fn create<R>(
        &self,
        mut request: R,
        make_plan: impl Fn(&Snapshot, &R) -> Result<(Plan, Vec<Value>)>,
        ask: impl Fn(&mut R, anyhow::Error) -> Result<()>,
    ) -> Result<Outcome> {
        if self.flags.dry_run == DryRun::None || !self.wants_data() {
            return self.run(request, |snapshot, request| Ok(make_plan(snapshot, request)?.0), ask);
        }
        let Planned { mut plan, extra: manifests, .. } = self.plan(&mut request, make_plan, ask)?;
        self.planner().check(&mut plan)?;
        output::plan::show_caveats(&plan);
        output::print(&match self.flags.output {
            Some(Format::Json) => {
                data::json(&json!({"apiVersion": "v1", "kind": "List", "items": manifests}))?
            }
            _ => manifests.iter().map(data::yaml).collect::<Result<Vec<_>>>()?.join("---\n"),
        })?;
        plan.ensure_no_pool_failed().map(|()| Outcome::Fine)
    }

    pub fn plan<R, X>(
        &self,
        request: &mut R,
        make_plan: impl Fn(&Snapshot, &R) -> Result<(Plan, X)>,
        ask: impl Fn(&mut R, anyhow::Error) -> Result<()>,
    ) -> Result<Planned<X>> {
        loop {
            match self.planner().plan(|snapshot| make_plan(snapshot, request)) {
                Ok(planned) => return Ok(planned),
                Err(error) => ask(request, error).map_err(unchanged)?,
            }
        }
    }

    fn render(&self, plan: &Plan, format: Option<Format>) -> Result<String> {
        Proposal::new(self.cluster.context.as_deref(), &self.cluster.server, plan).render(format)
    }

    pub fn wants_data(&self) -> bool {
        matches!(self.flags.output, Some(Format::Json | Format::Yaml))
    }

    /// Checks and shows the plan, and returns the one to run, if any. `remake` plans the same change anew.
    pub fn agree<X>(
        &self,
        mut planned: Planned<X>,
        remake: impl Fn(&Snapshot) -> Result<(Plan, X)>,
    ) -> Result<Option<Planned<X>>> {
        let (flags, plan) = (self.flags, &mut planned.plan);
        let is_dry = flags.dry_run != DryRun::None;
        let cannot_confirm = !is_dry && plan.writes() && !flags.yes && !prompt::is_possible();
        if !cannot_confirm {
            self.planner().check(plan).map_err(unchanged)?;
        }
        if is_dry && (plan.writes() || self.wants_data()) {
            output::print(&self.render(plan, flags.output)?)?;
            output::note("This was a dry run; nothing was changed.");
        } else if !plan.writes() {
            output::plan::show_caveats(plan);
            if is_dry {
                output::print(&output::plan::outcome(plan, Lines::default()))?;
            }
        } else {
            output::eprint(&(self.render(plan, flags.output.filter(|_| !self.wants_data()))? + "\n"));
            if cannot_confirm {
                bail!("there is no terminal to confirm on, so nothing was changed; pass --yes to go ahead");
            }
            if !flags.yes {
                anyhow::ensure!(prompt::confirm("Go ahead?")?, "declined; nothing was changed");
                planned = self.planner().recheck(&planned, remake).map_err(unchanged)?;
            }
        }
        Ok((!is_dry).then_some(planned))
    }

    pub fn report(&self, plan: &Plan) -> Result<Outcome> {
        let mut outlook = Lines::default();
        if !plan.freed_nodes.is_empty() {
            // It names its own gaps, node by node.
            match rounds::decide(&self.cluster, |snapshot| aftermath::outlook(snapshot, &plan.freed_nodes)) {
                Ok(decided) => outlook = decided.value,
                Err(error) => {
                    output::warning(&format!("the change is made, but its nodes cannot be read: {error:#}"))
                }
            }
        }
        let text = output::plan::outcome(plan, outlook);
        if self.wants_data() {
            output::eprint(&text);
            output::print(&self.render(plan, self.flags.output)?)?;
        } else {
            output::print(&text)?;
        }
        Ok(Outcome::Fine)
    }
}
