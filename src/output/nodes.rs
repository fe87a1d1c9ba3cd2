//! The table of nodes in `status`.

use std::collections::BTreeSet;

use super::page::{self, Page, Span, Tone};
use super::parts::{UNKNOWN, or_unknown, word};
use crate::capacity::images::Presence;
use crate::capacity::node_state::State;
use crate::objects::Taint;
use crate::objects::quantity::{self, Nanos};
use crate::report::fields::{NodeStatus, Usage};

const BAR_CELLS: Nanos = 8;
/// The length of a HyperPod node's name. Below it, columns go before names are cut further.
const SHORTEST_NAME: usize = 28;

struct Column {
    title: &'static str,
    cells: Vec<Span>,
}

impl Column {
    fn width(&self) -> usize {
        self.cells.iter().map(Span::width).fold(self.title.len(), usize::max) + 2
    }
}

/// With more nodes than this, one reason stands for all of its kind.
const MANY: usize = 12;
/// What goes first where the terminal is too narrow. So does any column that says the same harmless thing of each node.
const DISPENSABLE: [&str; 5] = ["CAPACITY", "PLACEHOLDERS", "TYPE", "MEMORY", "CPU"];

fn worst_first(nodes: &[NodeStatus]) -> Vec<&NodeStatus> {
    let order = [
        Some(State::Blocked),
        Some(State::Cold),
        Some(State::Warming),
        Some(State::Full),
        None,
        Some(State::Warm),
    ];
    let mut sorted = Vec::from_iter(nodes);
    sorted.sort_by_key(|node| (order.iter().position(|it| *it == node.state), node.code, &node.reason));
    sorted
}

pub fn write_rows(page: &mut Page, nodes: &[NodeStatus], pool: &str, wide: bool) {
    let nodes = worst_first(nodes);
    let mut columns = columns(&nodes, None, wide);
    columns.insert(0, Column { title: "POOL", cells: vec![pool.into(); nodes.len()] });
    let lines = table(&nodes, &columns, usize::MAX);
    lines.into_iter().skip(1).for_each(|line| page.line(0, line));
}

pub fn write(page: &mut Page, nodes: &[NodeStatus], wide: bool) {
    if nodes.is_empty() {
        return;
    }
    let nodes = worst_first(nodes);
    let taints = Vec::from_iter(BTreeSet::from_iter(
        nodes.iter().flat_map(|node| node.taints.iter().flatten()).map(Taint::from),
    ));
    let is_spelled_out = wide && !page.is_terminal;
    let mut columns = columns(&nodes, (!is_spelled_out).then_some(&taints[..]), wide);
    let room_for_names =
        |columns: &[Column]| page.width.saturating_sub(2 + columns.iter().map(Column::width).sum::<usize>());
    let longest = nodes.iter().map(|node| node.name.len()).max().unwrap_or(0);
    let is_dull = |column: &&Column| {
        ["False", "none"].iter().any(|word| column.cells.iter().all(|it| it.as_str() == *word))
    };
    for title in Vec::from_iter(columns.iter().filter(is_dull).map(|it| it.title).chain(DISPENSABLE)) {
        if page.is_terminal && room_for_names(&columns) < longest.min(SHORTEST_NAME) {
            columns.retain(|column| column.title != title);
        }
    }
    let name_width =
        if page.is_terminal && !wide { room_for_names(&columns).max(SHORTEST_NAME) } else { longest };
    let mut lines = table(&nodes, &columns, name_width).into_iter();
    page.gap();
    lines.next().into_iter().for_each(|header| page.line(2, header));
    for alike in nodes
        .chunk_by(|one, other| one.reason == other.reason || (nodes.len() > MANY && one.code == other.code))
    {
        lines.by_ref().take(alike.len()).for_each(|line| page.line(2, line));
        let lead = match alike {
            [_] => String::new(),
            [first, .., last] if first.reason == last.reason => format!("these {}: ", alike.len()),
            _ => format!("these {}, such as the last: ", alike.len()),
        };
        let reason = alike.last().and_then(|it| it.reason.as_ref()).filter(|_| !is_spelled_out);
        reason.into_iter().for_each(|reason| page.item(4, Tone::Faint.paint("└ "), lead.clone() + reason));
    }

    page.gap();
    let has = |title| {
        columns.iter().any(|it| it.title == title) && nodes.iter().any(|node| node.capacity.is_some())
    };
    if has("CAPACITY") {
        page.line(2, Tone::Faint.paint("█ used  ▒ placeholders  · free, of the resource that limits starts"));
    }
    if has("CPU") {
        page.line(2, Tone::Faint.paint("Amounts are used+placeholders/all."));
    }
    for (index, taint) in taints.iter().enumerate().filter(|_| !is_spelled_out) {
        page.line(2, Tone::Faint.paint(format!("[{}] ", index + 1)).and(taint.to_string()));
    }
}

fn table(nodes: &[&NodeStatus], columns: &[Column], name_width: usize) -> Vec<Span> {
    let header = Vec::from_iter(["NODE"].into_iter().chain(columns.iter().map(|column| column.title)));
    let row = |(index, node): (usize, &&NodeStatus)| {
        [shorten(&node.name, name_width).into()]
            .into_iter()
            .chain(columns.iter().map(|it| it.cells[index].clone()))
            .collect()
    };
    page::table(&header, nodes.iter().enumerate().map(row).collect())
}

/// With `numbered` taints it has to fit a page, so reasons get no column.
fn columns(nodes: &[&NodeStatus], numbered: Option<&[Taint]>, wide: bool) -> Vec<Column> {
    let column = |title, cell: &dyn Fn(&NodeStatus) -> Span| Column {
        title,
        cells: nodes.iter().copied().map(cell).collect(),
    };
    let or_dash = |text: &Option<String>| Span::from(text.as_deref().unwrap_or("-"));
    let is_judged = nodes.iter().any(|node| node.image.is_some() || node.taints.is_none());

    let mut columns = Vec::new();
    if is_judged {
        columns.push(column("STATE", &|node| state(node.state)));
        columns.push(column("STARTS", &|node| or_unknown(node.warm_starts).into()));
        columns.push(column("CAPACITY", &|node| node.capacity.as_ref().map_or(UNKNOWN.into(), bar)));
        columns.push(column("IMAGE", &|node| match node.image {
            Some(Presence::NotNeeded) => "-".into(),
            Some(Presence::Unknown) => Tone::Warning.paint("unknown"),
            image => word(&image).into(),
        }));
    }
    columns.push(column("ZONE", &|node| {
        if node.taints.is_some() { or_dash(&node.zone) } else { UNKNOWN.into() }
    }));
    columns.push(column("DISKPRESSURE", &|node| match node.disk_pressure {
        Some(true) => Tone::Bad.paint("True"),
        Some(false) => "False".into(),
        None => UNKNOWN.into(),
    }));
    if wide {
        columns.push(column("TYPE", &|node| or_dash(&node.instance_type)));
    }
    if wide && is_judged {
        columns.push(column("PLACEHOLDERS", &|node| or_unknown(node.placeholders).into()));
        let [cpu, memory] = if numbered.is_some() {
            ["CPU", "MEMORY"]
        } else {
            ["CPU USED+HELD/ALL", "MEMORY USED+HELD/ALL"]
        };
        columns.push(column(cpu, &|node| amounts(node, "cpu")));
        columns.push(column(memory, &|node| amounts(node, "memory")));
    }
    columns.push(column("TAINTS", &|node| {
        let Some(own) = &node.taints else { return UNKNOWN.into() };
        let own = own.iter().map(Taint::from);
        let numbers = own
            .clone()
            .filter_map(|taint| numbered?.binary_search(&taint).ok())
            .map(|index| (index + 1).to_string());
        match (own.len(), numbered.is_none()) {
            (0, _) => "none".into(),
            (_, true) => own.map(|taint| taint.to_string()).collect::<Vec<_>>().join(",").into(),
            (_, false) => format!("[{}]", numbers.collect::<Vec<_>>().join(",")).into(),
        }
    }));
    if wide && is_judged && numbered.is_none() {
        columns.push(column("REASON", &|node| or_dash(&node.reason)));
    }
    columns
}

pub fn state(state: Option<State>) -> Span {
    let tone = match state {
        Some(State::Warm) => Tone::Good,
        Some(State::Warming | State::Cold) => Tone::Warning,
        Some(State::Blocked) => Tone::Bad,
        Some(State::Full) | None => Tone::Plain,
    };
    tone.paint(word(&state))
}

fn amounts(node: &NodeStatus, resource: &str) -> Span {
    let Some(usage) = &node.capacity else { return UNKNOWN.into() };
    let [used, held, all] = [&usage.used, &usage.placeholders, &usage.allocatable]
        .map(|it| quantity::readable(resource, it.get(resource)));
    format!("{used}+{held}/{all}").into()
}

fn bar(usage: &Usage) -> Span {
    let [used, held, all] =
        [&usage.used, &usage.placeholders, &usage.allocatable].map(|it| it.get(&usage.scarcest).max(0));
    if all == 0 {
        return "-".into();
    }
    let cells = |amount: Nanos| ((2 * amount * BAR_CELLS + all) / (2 * all)).min(BAR_CELLS);
    // Even a small placeholder gets a cell: whether there is one matters more than its size.
    let held_cells = (cells(used + held) - cells(used)).max(held.min(1));
    let used_cells = cells(used).min(BAR_CELLS - held_cells);
    let [used, held, free] =
        [used_cells, held_cells, BAR_CELLS - used_cells - held_cells].map(|cells| cells as usize);
    Span::from("█".repeat(used))
        .and(Tone::Good.paint("▒".repeat(held)))
        .and(Tone::Faint.paint("·".repeat(free)))
}

/// Cuts the part of a name that nodes share: the domain if there is one, else the middle.
fn shorten(name: &str, width: usize) -> String {
    let characters: Vec<char> = name.chars().collect();
    if characters.len() <= width {
        return name.into();
    }
    let host_fits = characters.iter().position(|character| *character == '.').is_some_and(|dot| dot < width);
    let tail = if host_fits { 0 } else { width / 2 };
    characters[..width - tail - 1]
        .iter()
        .chain(&['…'])
        .chain(&characters[characters.len() - tail..])
        .collect()
}
