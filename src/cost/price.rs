//! What an hour of a node costs, as the user says.

use std::str::FromStr;

use super::subject::PresentNode;
use crate::snapshot::history::PastNode;

#[derive(Clone, Debug)]
pub struct Price {
    instance_type: Option<String>,
    amount: f64,
}

impl FromStr for Price {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (kind, amount) =
            text.split_once('=').map_or((None, text), |(kind, amount)| (Some(kind.trim()), amount));
        let amount = amount
            .trim()
            .trim_start_matches(['$', '€', '£'])
            .parse()
            .ok()
            .filter(|it: &f64| (0.0..1e9).contains(it));
        let amount =
            amount.ok_or("expected the price of a node-hour, such as 2.77 or ml.m5.12xlarge=2.77")?;
        Ok(Self { instance_type: kind.map(Into::into), amount })
    }
}

/// The error says what lacks a price.
pub fn of(node: &PastNode, prices: &[Price], present: &[PresentNode]) -> Result<f64, String> {
    let kind = type_of(node, present);
    let own = prices.iter().rfind(|it| kind.is_some() && it.instance_type.as_deref() == kind);
    let price = own.or(prices.iter().rfind(|it| it.instance_type.is_none()));
    price.map(|it| it.amount).ok_or_else(|| kind.map_or("nodes of an unknown type".into(), Into::into))
}

/// The types that have a price and no node, which may be slips.
pub fn unused<'p>(prices: &'p [Price], nodes: &[PastNode], present: &[PresentNode]) -> Vec<&'p str> {
    let is_used = |kind: &str| nodes.iter().any(|node| type_of(node, present) == Some(kind));
    prices.iter().filter_map(|it| it.instance_type.as_deref()).filter(|it| !is_used(it)).collect()
}

fn type_of<'a>(node: &'a PastNode, present: &'a [PresentNode]) -> Option<&'a str> {
    node.instance_type.as_deref().or_else(|| type_by_size(node, present))
}

/// Labels are seldom on record, so a past node takes the type of the present ones of its size.
fn type_by_size<'a>(node: &PastNode, present: &'a [PresentNode]) -> Option<&'a str> {
    let is_close = |one: i32, other: i32| one.abs_diff(other) <= one.unsigned_abs() / 30;
    let alike = present.iter().filter(|PresentNode { allocatable: it, .. }| {
        let own = node.allocatable;
        is_close(it.milli_cpu, own.milli_cpu)
            && is_close(it.mebibytes, own.mebibytes)
            && it.accelerators == own.accelerators
    });
    let itself = alike.clone().find(|it| it.name == node.name);
    let mut types = alike.filter_map(|it| it.instance_type.as_deref());
    itself
        .and_then(|it| it.instance_type.as_deref())
        .or(types.next().filter(|first| types.all(|it| it == *first)))
}
