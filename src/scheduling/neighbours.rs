//! The rules between pods: required affinity and anti-affinity, and hard topology spread.

use std::collections::{BTreeMap, HashMap};

use super::peers::{Identity, Peers};
use super::{Obstacle, affinity, taints};
use crate::objects::{HOSTNAME_LABEL, Node, Pod, PodAffinityTerm, PodSpec, SpreadConstraint};
use crate::snapshot::{AskAll, Known, Snapshot};

/// Where other pods are, for each rule that bears on one newcomer.
#[derive(Clone, Debug, Default)]
pub struct Neighbours(Vec<Rule>);

#[derive(Clone, Debug)]
struct Rule {
    demand: Demand,
    /// The node label whose values are the domains.
    key: String,
    domains: BTreeMap<String, Vec<Neighbour>>,
    /// Whether newcomers count for each other.
    is_mutual: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Demand {
    Together,
    Apart,
    Spread { max_skew: i64, min_domains: usize },
}

#[derive(Clone, Debug)]
struct Neighbour {
    pod: String,
    node: String,
    /// A placeholder that the newcomer can preempt.
    yields: bool,
}

/// How many newcomers each node gets.
pub struct Shares {
    pub by_node: Vec<u32>,
    /// False if the scheduler's choices could make them fewer.
    pub is_exact: bool,
}

/// A pod to be placed, and which pods give way to it.
pub struct Newcomer<'n> {
    pub identity: &'n Identity,
    pub spec: &'n PodSpec,
    pub displaces: &'n dyn Fn(&Pod) -> bool,
}

impl Rule {
    fn new(demand: Demand, key: &str, is_mutual: bool) -> Self {
        Self { demand, key: key.into(), domains: BTreeMap::new(), is_mutual }
    }

    fn add(&mut self, newcomer: &Newcomer, node: &Node, pod: &Pod) {
        if let Some(domain) = node.metadata.label(&self.key) {
            let neighbour = Neighbour {
                pod: pod.metadata.path(),
                node: node.name().into(),
                yields: (newcomer.displaces)(pod),
            };
            self.domains.entry(domain.into()).or_default().push(neighbour);
        }
    }

    fn count(&self, domain: &str) -> i64 {
        self.domains.get(domain).map_or(0, |pods| pods.len() as i64)
    }

    /// The most pods that a spread allows in one domain, once each has this many `more`.
    fn ceiling(&self, more: impl Fn(&str) -> i64) -> i64 {
        let Demand::Spread { max_skew, min_domains } = self.demand else { return i64::MAX };
        let least = self.domains.keys().map(|domain| self.count(domain) + more(domain)).min();
        least.filter(|_| self.domains.len() >= min_domains).unwrap_or(0) + max_skew
    }

    fn obstacle(&self, node: &Node, preempts: bool) -> Option<Obstacle> {
        let (key, domain) = (|| self.key.clone(), node.metadata.label(&self.key));
        match self.demand {
            Demand::Apart => {
                // The scheduler preempts only on the node that it chooses.
                let stays = |it: &&Neighbour| !(preempts && it.yields && it.node == node.name());
                let other = self.domains.get(domain?)?.iter().find(stays)?;
                Some(Obstacle::AntiAffinity { key: key(), pod: other.pod.clone() })
            }
            Demand::Together => {
                let is_met = domain.is_some_and(|it| self.count(it) > 0 || self.is_mutual);
                (!is_met).then(|| Obstacle::PodAffinity(key()))
            }
            Demand::Spread { .. } => {
                let is_met = domain
                    .is_some_and(|it| self.count(it) + i64::from(self.is_mutual) <= self.ceiling(|_| 0));
                (!is_met).then(|| Obstacle::Spread(key()))
            }
        }
    }

    fn share(&self, nodes: &[(&Node, u32)]) -> Shares {
        let domain_of = |node: &Node| node.metadata.label(&self.key).map(String::from);
        let mut room = BTreeMap::<Option<String>, i64>::new();
        nodes.iter().for_each(|(node, fits)| *room.entry(domain_of(node)).or_default() += i64::from(*fits));
        room.retain(|_, fits| *fits > 0);
        let ceiling = self.ceiling(|domain| room.get(&Some(domain.into())).copied().unwrap_or(0));
        let roomiest = room.iter().rev().max_by_key(|(_, fits)| **fits);
        let is_exact = self.demand != Demand::Together || room.values().min() == room.values().max();
        let allowed = |domain: &Option<String>| match (self.demand, domain) {
            (_, None) => i64::MAX,
            (Demand::Apart, _) => 1,
            // The first one chooses the domain for all.
            (Demand::Together, _) => roomiest.filter(|(chosen, _)| *chosen == domain).map_or(0, |_| i64::MAX),
            (Demand::Spread { .. }, Some(domain)) => (ceiling - self.count(domain)).max(0),
        };
        let mut left: BTreeMap<_, _> = room.keys().map(|domain| (domain.clone(), allowed(domain))).collect();
        let take = |(node, fits): &(&Node, u32)| {
            left.get_mut(&domain_of(node)).map_or(0, |left| {
                let taken = u32::try_from(*left).unwrap_or(u32::MAX).min(*fits);
                *left -= i64::from(taken);
                taken
            })
        };
        Shares { by_node: nodes.iter().map(take).collect(), is_exact }
    }
}

impl Neighbours {
    /// The newcomer's own rules.
    pub fn of(snapshot: &Snapshot, newcomer: &Newcomer) -> Known<Self> {
        let Newcomer { identity, spec, .. } = newcomer;
        let (joined, shunned) =
            (&spec.affinity.pod_affinity.required, &spec.affinity.pod_anti_affinity.required);
        if joined.is_empty() && shunned.is_empty() && spec.hard_spreads().next().is_none() {
            return Ok(Self::default());
        }
        let nodes = snapshot.all::<Node>();
        let terms =
            joined.iter().chain(shunned).map(|term| Peers::of_term(snapshot, term, identity)).ask_all()?;
        let peers: Vec<Peers> = terms
            .into_iter()
            .chain(spec.hard_spreads().map(|rule| Peers::of_spread(rule, identity)))
            .collect();
        let found = peers.iter().map(|it| it.pods(snapshot)).ask_all()?;
        let nodes: HashMap<&str, &Node> = nodes?.into_iter().map(|node| (node.name(), node)).collect();
        let placed = |index: usize| {
            found[index].iter().filter_map(|pod| Some((*nodes.get(pod.spec.node_name.as_str())?, *pod)))
        };

        // A pod counts for affinity only if it meets every term. The first of a group needs none.
        let (together, mut rules) = (&peers[..joined.len()], Vec::new());
        for (index, term) in joined.iter().enumerate() {
            let mut rule = Rule::new(Demand::Together, &term.topology_key, false);
            placed(index)
                .filter(|(_, pod)| together.iter().all(|it| it.includes_pod(pod)))
                .for_each(|(node, pod)| rule.add(newcomer, node, pod));
            rules.push(rule);
        }
        let is_first = rules.iter().all(|rule| rule.domains.is_empty())
            && together.iter().all(|it| it.includes(identity));
        rules.iter_mut().for_each(|rule| rule.is_mutual = is_first);

        for (term, index) in shunned.iter().zip(joined.len()..) {
            let mut rule = Rule::new(Demand::Apart, &term.topology_key, peers[index].includes(identity));
            placed(index).for_each(|(node, pod)| rule.add(newcomer, node, pod));
            rules.push(rule);
        }
        for (spread, index) in spec.hard_spreads().zip(joined.len() + shunned.len()..) {
            // Snapshots of 0.1.0 have no skew.
            let demand = Demand::Spread {
                max_skew: spread.max_skew.max(1).into(),
                min_domains: spread.min_domains.max(0) as usize,
            };
            let mut rule = Rule::new(demand, &spread.topology_key, peers[index].includes(identity));
            let counts = |node: &Node| takes_part(spec, spread, node);
            let domains = nodes
                .values()
                .filter(|node| counts(node))
                .filter_map(|node| node.metadata.label(&spread.topology_key));
            rule.domains = domains.map(|domain| (domain.into(), Vec::new())).collect();
            placed(index)
                .filter(|(node, pod)| counts(node) && pod.is_active())
                .for_each(|(node, pod)| rule.add(newcomer, node, pod));
            rules.push(rule);
        }
        Ok(Self(rules))
    }

    /// Adds the anti-affinity of a pod that is there already, where it is against the newcomer.
    pub fn meet(&mut self, snapshot: &Snapshot, newcomer: &Newcomer, node: &Node, pod: &Pod) -> Known<()> {
        for term in pod
            .spec
            .affinity
            .pod_anti_affinity
            .required
            .iter()
            .filter(|term| may_be_about(term, newcomer.identity))
        {
            if Peers::of_term(snapshot, term, &Identity::of(&pod.metadata))?.includes(newcomer.identity) {
                let is_it = |rule: &Rule| rule.demand == Demand::Apart && rule.key == term.topology_key;
                let index = self.0.iter().position(is_it).unwrap_or_else(|| {
                    self.0.push(Rule::new(Demand::Apart, &term.topology_key, false));
                    self.0.len() - 1
                });
                self.0[index].add(newcomer, node, pod);
            }
        }
        Ok(())
    }

    /// Leaves the pods that the newcomer displaces out of the anti-affinity rules, on whichever node they are.
    pub fn without_displaced_pods(mut self) -> Self {
        let rules = self.0.iter_mut().filter(|rule| rule.demand == Demand::Apart);
        rules.flat_map(|rule| rule.domains.values_mut()).for_each(|pods| pods.retain(|pod| !pod.yields));
        self
    }

    /// What keeps the very next newcomer off the node.
    pub fn obstacle(&self, node: &Node, preempts: bool) -> Option<Obstacle> {
        self.0.iter().find_map(|rule| rule.obstacle(node, preempts))
    }

    /// What keeps them off it however many have gone elsewhere first, which can even a spread out.
    pub fn lasting_obstacle(&self, node: &Node) -> Option<Obstacle> {
        let may_pass = |rule: &&Rule| {
            rule.is_mutual
                && matches!(rule.demand, Demand::Spread { .. })
                && node.metadata.label(&rule.key).is_some()
        };
        self.0.iter().filter(|rule| !may_pass(rule)).find_map(|rule| rule.obstacle(node, true))
    }

    /// Whether the nodes' counts depend on each other.
    pub fn couples_nodes(&self) -> bool {
        self.0.iter().any(|rule| rule.is_mutual)
    }

    /// Whether a rule counts on pods that newcomers will displace.
    pub fn leans_on_placeholders(&self) -> bool {
        let mut leaning = self
            .0
            .iter()
            .filter(|rule| rule.demand != Demand::Apart)
            .flat_map(|rule| rule.domains.values().flatten());
        leaning.any(|it| it.yields)
    }

    /// Takes the rules between the newcomers themselves off what `nodes` have room for.
    pub fn share(&self, nodes: &[(&Node, u32)]) -> Shares {
        let mutual = self.0.iter().filter(|rule| rule.is_mutual);
        let (one_a_node, others): (Vec<&Rule>, Vec<&Rule>) =
            mutual.partition(|rule| rule.demand == Demand::Apart && rule.key == HOSTNAME_LABEL);
        let capped = one_a_node
            .first()
            .map_or_else(|| nodes.iter().map(|(_, fits)| *fits).collect(), |rule| rule.share(nodes).by_node);
        let nodes: Vec<(&Node, u32)> =
            nodes.iter().map(|(node, _)| *node).zip(capped.iter().copied()).collect();
        // With several, the order of placing matters, and the strictest one is a bound.
        let strictest =
            others.iter().map(|rule| rule.share(&nodes)).min_by_key(|it| it.by_node.iter().sum::<u32>());
        strictest.map_or(Shares { by_node: capped, is_exact: true }, |it| Shares {
            is_exact: it.is_exact && others.len() == 1,
            ..it
        })
    }
}

/// By its labels alone, which costs no read.
pub fn may_be_about(term: &PodAffinityTerm, pod: &Identity) -> bool {
    term.label_selector.as_ref().is_some_and(|it| it.matches(&pod.labels))
}

fn takes_part(spec: &PodSpec, spread: &SpreadConstraint, node: &Node) -> bool {
    spec.hard_spreads().all(|rule| node.metadata.label(&rule.topology_key).is_some())
        && (spread.node_affinity_policy == "Ignore" || affinity::matches(spec, node))
        && (spread.node_taints_policy != "Honor"
            || taints::untolerated(&spec.tolerations, &node.spec.taints).next().is_none())
}
