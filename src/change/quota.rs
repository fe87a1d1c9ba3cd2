//! Whether a namespace's ResourceQuotas have room for new placeholders.

use std::collections::BTreeMap;

use crate::objects::quantity::{self, Quantity};
use crate::objects::{Kind, ObjectRef, Pod, PodSpec, ResourceQuota, Resources};
use crate::scheduling::quota;
use crate::snapshot::{Inquiry, Known, Scope, Snapshot};

/// A new placeholder, with as much as is known of what admission adds to it.
pub struct Newcomer<'a> {
    pub spec: &'a PodSpec,
    /// Whether the spec is the server's answer, rather than the template.
    pub is_admitted: bool,
    /// A quota's refusal, which states the amounts that it refuses.
    pub refusal: Option<String>,
}

impl Newcomer<'_> {
    fn charge(&self, predecessor: Option<&Resources>) -> Resources {
        // What the template leaves out comes from a LimitRange, as it did for the pods that run.
        let mut charge = predecessor.filter(|_| !self.is_admitted).cloned().unwrap_or_default();
        quota::charge(self.spec).iter().for_each(|(name, amount)| charge.set(name, amount));
        let requested =
            self.refusal.as_ref().and_then(|it| it.split_once("requested: ")?.1.split_once(", used: "));
        for (name, amount) in
            requested.iter().flat_map(|(list, _)| list.split(',')).filter_map(|it| it.split_once('='))
        {
            amount.parse().into_iter().for_each(|amount: Quantity| charge.set(name, amount.nanos()));
        }
        charge
    }
}

/// The first limit that is passed as such pods take the place of the `replaced`, and `added` more come.
pub fn excess(
    snapshot: &Snapshot,
    namespace: &str,
    newcomer: &Newcomer,
    replaced: &[&Pod],
    added: i32,
) -> Known<Option<String>> {
    let mut quotas = snapshot.list::<ResourceQuota>(Scope::within(namespace))?;
    quotas.retain(|it| quota::covers(it, newcomer.spec));
    if quotas.is_empty() {
        return Ok(None);
    }
    let old = charges(snapshot, replaced)?;
    let new = newcomer.charge(old.first());

    let added = std::iter::repeat_n(Resources::default(), added.clamp(0, 100_000) as usize);
    let freed: Vec<Resources> = old.into_iter().chain(added).collect();
    Ok(quotas.into_iter().find_map(|quota| {
        quota.spec.hard.iter().filter(|(name, _)| new.get(name) > 0).find_map(|(name, hard)| {
            let used = quota.status.used.get(name).map_or(0, |used| used.nanos());
            let levels = freed.iter().scan(used, |used, freed| {
                *used += new.get(name) - freed.get(name);
                Some(*used)
            });
            let peak = levels.max().filter(|peak| *peak > hard.nanos())?;
            let peak = quantity::readable(name.rsplit('.').next().unwrap_or(name), peak);
            Some(format!("exceeded quota: {}: {name} would reach {peak} of {hard}", quota.metadata.name))
        })
    }))
}

/// Slim pods lack their limits, so one whole pod is read for each revision.
fn charges(snapshot: &Snapshot, pods: &[&Pod]) -> Known<Vec<Resources>> {
    let mut by_revision = BTreeMap::new();
    let charges: Vec<Known<Resources>> = (pods.iter())
        .map(|pod| {
            let revision =
                ["pod-template-hash", "controller-revision-hash"].map(|key| pod.metadata.label(key));
            let read = || {
                let whole = snapshot.inquire(Inquiry::Whole(ObjectRef::of(Kind::Pod, &pod.metadata)))?;
                let spec = serde_json::from_value(whole["spec"].clone());
                Ok(quota::charge(&spec.unwrap_or_else(|_| pod.spec.clone().into())))
            };
            by_revision.entry(revision).or_insert_with(read).clone()
        })
        .collect();
    charges.into_iter().collect()
}
