//! Label and taint arguments, as `kubectl label nodes` and `kubectl taint nodes` take them.

use std::net::IpAddr;

use anyhow::{Result, anyhow, bail};

use crate::objects::labels::{check_key, check_value};
use crate::objects::{Node, Taint};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Subject {
    Label,
    Taint,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum NodeEdit {
    SetLabel(String, String),
    RemoveLabel(String),
    AddTaint(Taint),
    /// With no effect, every taint of the key.
    RemoveTaint {
        key: String,
        effect: Option<String>,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub struct NodeChange {
    pub subject: Subject,
    pub edits: Vec<NodeEdit>,
}

impl Subject {
    pub fn verb(self) -> &'static str {
        if self == Self::Label { "label" } else { "taint" }
    }

    fn syntax(self) -> &'static str {
        if self == Self::Label { "KEY=VALUE or KEY-" } else { "KEY[=VALUE]:EFFECT or KEY[:EFFECT]-" }
    }
}

/// Splits the arguments into node names and the change that follows them.
pub fn parse(subject: Subject, arguments: &[String]) -> Result<(Vec<String>, NodeChange)> {
    let is_edit =
        |word: &String| (word.contains(['=', ':']) || word.ends_with('-')) && word.parse::<IpAddr>().is_err();
    let (nodes, words) = arguments.split_at(arguments.iter().position(is_edit).unwrap_or(arguments.len()));
    if let Some(stray) = words.iter().find(|word| !is_edit(word)) {
        bail!("{stray:?} is not {}; node names go first", subject.syntax());
    }
    if words.is_empty() {
        bail!("no change was given; add {}", subject.syntax());
    }
    let parse = if subject == Subject::Label { label } else { taint };
    let edits = words
        .iter()
        .map(|word| parse(word).map_err(|problem| anyhow!("{word}: {problem}")))
        .collect::<Result<Vec<_>>>()?;
    for (index, edit) in edits.iter().enumerate() {
        if let Some(other) = edits[..index].iter().find(|other| other.overlaps(edit)) {
            bail!("{other} and {edit} change the same {}", subject.verb());
        }
    }
    Ok((nodes.to_vec(), NodeChange { subject, edits }))
}

fn label(word: &str) -> Result<NodeEdit, String> {
    match (word.split_once('='), word.strip_suffix('-')) {
        (Some((key, value)), _) => {
            check_key(key).and(check_value(value)).map(|()| NodeEdit::SetLabel(key.into(), value.into()))
        }
        (None, Some(key)) => check_key(key).map(|()| NodeEdit::RemoveLabel(key.into())),
        (None, None) => Err(format!("expected {}", Subject::Label.syntax())),
    }
}

fn taint(word: &str) -> Result<NodeEdit, String> {
    let (spec, is_removal) = word.strip_suffix('-').map_or((word, false), |spec| (spec, true));
    let (pair, effect) = spec.split_once(':').map_or((spec, None), |(pair, effect)| (pair, Some(effect)));
    let (key, value) = pair.split_once('=').unwrap_or((pair, ""));
    check_key(key).and(check_value(value))?;
    match effect {
        Some("NoSchedule" | "PreferNoSchedule" | "NoExecute") if is_removal => {
            Ok(NodeEdit::RemoveTaint { key: key.into(), effect: effect.map(Into::into) })
        }
        Some(effect @ ("NoSchedule" | "PreferNoSchedule" | "NoExecute")) => {
            Ok(NodeEdit::AddTaint(Taint { key: key.into(), value: value.into(), effect: effect.into() }))
        }
        None if is_removal && key == pair => Ok(NodeEdit::RemoveTaint { key: key.into(), effect: None }),
        _ => Err("the effect after ':' must be NoSchedule, PreferNoSchedule or NoExecute".into()),
    }
}

impl NodeEdit {
    pub fn key(&self) -> &str {
        match self {
            Self::SetLabel(key, _)
            | Self::RemoveLabel(key)
            | Self::AddTaint(Taint { key, .. })
            | Self::RemoveTaint { key, .. } => key,
        }
    }

    fn effect(&self) -> Option<&str> {
        match self {
            Self::AddTaint(taint) => Some(&taint.effect),
            Self::RemoveTaint { effect, .. } => effect.as_deref(),
            _ => None,
        }
    }

    fn overlaps(&self, other: &Self) -> bool {
        self.key() == other.key() && self.effect().zip(other.effect()).is_none_or(|(own, other)| own == other)
    }

    fn addresses(&self, taint: &Taint) -> bool {
        taint.key == self.key() && self.effect().is_none_or(|effect| effect == taint.effect)
    }

    /// Whether the node has a label or taint that this edit replaces or removes.
    pub fn finds(&self, node: &Node) -> bool {
        match self {
            Self::SetLabel(key, _) | Self::RemoveLabel(key) => node.metadata.labels.contains_key(key),
            _ => node.spec.taints.iter().any(|taint| self.addresses(taint)),
        }
    }

    pub fn alters(&self, node: &Node) -> bool {
        match self {
            Self::SetLabel(key, value) => node.metadata.label(key) != Some(value),
            Self::AddTaint(taint) => !node.spec.taints.contains(taint),
            _ => self.finds(node),
        }
    }

    pub fn apply(&self, node: &mut Node) {
        match self {
            Self::SetLabel(key, value) => drop(node.metadata.labels.insert(key.clone(), value.clone())),
            Self::RemoveLabel(key) => drop(node.metadata.labels.remove(key)),
            Self::AddTaint(_) | Self::RemoveTaint { .. } => {
                node.spec.taints.retain(|taint| !self.addresses(taint))
            }
        }
        if let Self::AddTaint(taint) = self {
            node.spec.taints.push(taint.clone());
        }
    }
}

impl std::fmt::Display for NodeEdit {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::SetLabel(key, value) => write!(f, "{key}={value}"),
            Self::AddTaint(taint) => taint.fmt(f),
            Self::RemoveTaint { key, effect: Some(effect) } => write!(f, "{key}:{effect}-"),
            Self::RemoveLabel(key) | Self::RemoveTaint { key, effect: None } => write!(f, "{key}-"),
        }
    }
}

impl NodeChange {
    pub fn words(&self) -> Vec<String> {
        [self.subject.verb().into()].into_iter().chain(self.edits.iter().map(NodeEdit::to_string)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parsed(subject: Subject, line: &str) -> Result<String> {
        let (nodes, change) = parse(subject, &line.split(' ').map(String::from).collect::<Vec<_>>())?;
        Ok(format!("{} | {}", nodes.join(" "), change.words().join(" ")))
    }

    #[test]
    fn splits_nodes_from_edits() {
        assert_eq!(
            parsed(Subject::Label, "a node/b fd00::1 x=1 y= a.io/z-").unwrap(),
            "a node/b fd00::1 | label x=1 y= a.io/z-"
        );
        assert_eq!(
            parsed(Subject::Taint, "a x=1:NoSchedule x:NoExecute y- z=1:NoSchedule-").unwrap(),
            "a | taint x=1:NoSchedule x:NoExecute y- z:NoSchedule-"
        );
    }

    #[test]
    fn refuses_what_kubectl_refuses() {
        for (subject, line, complaint) in [
            (Subject::Label, "a", "no change"),
            (Subject::Label, "x=1 a", "names go first"),
            (Subject::Label, "a x=1=2", "not a valid value"),
            (Subject::Label, "a x=b-", "not a valid value"),
            (Subject::Label, "a =1", "not a valid key"),
            (Subject::Label, "a x:NoSchedule", "KEY=VALUE"),
            (Subject::Label, "a x=1 x-", "the same label"),
            (Subject::Taint, "a x=1", "NoSchedule"),
            (Subject::Taint, "a x=1-", "NoSchedule"),
            (Subject::Taint, "a x:noschedule", "NoSchedule"),
            (Subject::Taint, "a x:NoExecute x-", "the same taint"),
        ] {
            assert!(parsed(subject, line).unwrap_err().to_string().contains(complaint), "{line}");
        }
    }
}
