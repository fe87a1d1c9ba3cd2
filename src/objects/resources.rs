//! Amounts of several resources, with the arithmetic that scheduling needs.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use serde::{Serialize, Serializer};

use super::labels::check_key;
use super::quantity::{self, MILLI, Nanos, Quantity, UNIT};

/// Resources as an object spells them.
pub type ResourceList = BTreeMap<String, Quantity>;

/// Nearly every pod has only these, so they are kept without allocating.
const COMMON: [&str; 3] = ["cpu", "memory", "pods"];

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Resources {
    common: [Nanos; COMMON.len()],
    other: BTreeMap<String, Nanos>,
}

/// A resource that a device plugin or an operator offers, such as `nvidia.com/gpu`.
pub fn is_extended(resource: &str) -> bool {
    resource.contains('/') && !resource.contains("kubernetes.io/")
}

impl Resources {
    pub fn get(&self, name: &str) -> Nanos {
        match COMMON.iter().position(|common| *common == name) {
            Some(index) => self.common[index],
            None => self.other.get(name).copied().unwrap_or(0),
        }
    }

    pub fn set(&mut self, name: &str, amount: Nanos) {
        match COMMON.iter().position(|common| *common == name) {
            Some(index) => self.common[index] = amount,
            None if amount == 0 => drop(self.other.remove(name)),
            None => drop(self.other.insert(name.to_owned(), amount)),
        }
    }

    /// The resources whose amount is not zero.
    pub fn iter(&self) -> impl Iterator<Item = (&str, Nanos)> {
        let other = self.other.iter().map(|(name, amount)| (name.as_str(), *amount));
        COMMON.into_iter().zip(self.common).filter(|(_, amount)| *amount != 0).chain(other)
    }

    pub fn is_empty(&self) -> bool {
        self.iter().next().is_none()
    }

    pub fn add(&mut self, other: &Self) {
        other.iter().for_each(|(name, amount)| self.set(name, self.get(name) + amount));
    }

    pub fn subtract(&mut self, other: &Self) {
        other.iter().for_each(|(name, amount)| self.set(name, self.get(name) - amount));
    }

    pub fn raise_to(&mut self, other: &Self) {
        other.iter().for_each(|(name, amount)| self.set(name, self.get(name).max(amount)));
    }

    /// Rounded up as the scheduler counts: CPU in thousandths, the rest in whole units.
    pub fn rounded(&self) -> Self {
        let round = |(name, amount): (_, Nanos)| {
            let step = if name == "cpu" { MILLI } else { UNIT };
            (name, (amount + step - 1).div_euclid(step) * step)
        };
        self.iter().map(round).collect()
    }

    /// The form that `--requests` takes.
    pub fn to_flag(&self) -> String {
        let pairs = self.iter().map(|(name, amount)| format!("{name}={}", quantity::exact(name, amount)));
        pairs.collect::<Vec<_>>().join(",")
    }
}

impl<'a> FromIterator<(&'a str, Nanos)> for Resources {
    fn from_iter<I: IntoIterator<Item = (&'a str, Nanos)>>(amounts: I) -> Self {
        let mut resources = Self::default();
        amounts.into_iter().for_each(|(name, amount)| resources.set(name, amount));
        resources
    }
}

impl From<&ResourceList> for Resources {
    fn from(list: &ResourceList) -> Self {
        list.iter().map(|(name, quantity)| (name.as_str(), quantity.nanos())).collect()
    }
}

/// Reads `cpu=8,memory=32Gi,nvidia.com/gpu=1`.
pub fn resource_list(text: &str) -> Result<ResourceList, String> {
    let mut list = ResourceList::new();
    for pair in text.split(',') {
        let (name, amount) =
            pair.trim().split_once('=').ok_or(format!("{pair:?} is not RESOURCE=AMOUNT, such as cpu=8"))?;
        let standard = matches!(name, "cpu" | "memory" | "ephemeral-storage");
        if !standard && !name.starts_with("hugepages-") && !name.contains('/') {
            return Err(format!(
                "{name:?} is not a resource: use cpu, memory, ephemeral-storage, hugepages-SIZE \
                     or a full name such as nvidia.com/gpu"
            ));
        }
        check_key(name)?;
        let amount: Quantity = amount.parse()?;
        if amount.nanos() < 0 {
            return Err(format!("{name} cannot be negative"));
        }
        if list.insert(name.to_owned(), amount).is_some() {
            return Err(format!("{name} is given twice"));
        }
    }
    Ok(list)
}

impl FromStr for Resources {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        Ok(Self::from(&resource_list(text)?).rounded())
    }
}

impl fmt::Display for Resources {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if self.is_empty() {
            return f.write_str("no requests");
        }
        let parts = self.iter().map(|(name, amount)| format!("{name} {}", quantity::readable(name, amount)));
        f.write_str(&parts.collect::<Vec<_>>().join(", "))
    }
}

impl Serialize for Resources {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.iter().map(|(name, amount)| (name, quantity::exact(name, amount))))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_requests_flag_names_its_mistakes() {
        let parsed: Resources = "cpu=0.5, memory=32Gi,nvidia.com/gpu=1".parse().unwrap();
        assert_eq!(parsed.to_flag(), "cpu=500m,memory=32Gi,nvidia.com/gpu=1");
        for (text, complaint) in [
            ("cpu", "RESOURCE=AMOUNT"),
            ("gpu=1", "nvidia.com/gpu"),
            ("memory=32GB", "not a quantity"),
            ("cpu=-1", "negative"),
            ("cpu=1,cpu=2", "twice"),
        ] {
            assert!(text.parse::<Resources>().unwrap_err().contains(complaint), "{text}");
        }
    }
}
