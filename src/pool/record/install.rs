//! The record of the flags that `install` was given.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Record;
use crate::pool::names::StartName;

/// On a pool that `install` made, for good: the flags that it was given.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Install {
    flags: BTreeMap<String, Vec<String>>,
}

impl Install {
    /// The values of each flag. Those with none are left out.
    pub fn new(values: impl IntoIterator<Item = (InstallFlag, Vec<String>)>) -> Self {
        let given = values.into_iter().filter(|(_, values)| !values.is_empty());
        Self { flags: given.map(|(flag, values)| (flag.to_string(), values)).collect() }
    }

    pub fn values_of(&self, flag: InstallFlag) -> &[String] {
        self.flags.get(&flag.to_string()).map_or(&[], Vec::as_slice)
    }

    pub fn value_of(&self, flag: InstallFlag) -> Option<&str> {
        self.values_of(flag).first().map(String::as_str)
    }

    pub fn has_cpa(&self) -> bool {
        self.value_of(InstallFlag::NoCpa).is_none()
    }

    /// The known flags as command-line arguments.
    pub fn words(&self) -> Vec<String> {
        let word = |flag, value| {
            if flag == InstallFlag::NoCpa { format!("--{flag}") } else { format!("--{flag}={value}") }
        };
        let flags = <InstallFlag as strum::VariantArray>::VARIANTS.iter().copied();
        flags.flat_map(|flag| self.values_of(flag).iter().map(move |value| word(flag, value))).collect()
    }
}

#[derive(Clone, Copy, PartialEq, strum::Display, strum::VariantArray)]
#[strum(serialize_all = "kebab-case")]
pub enum InstallFlag {
    Nodepool,
    Selector,
    Zones,
    For,
    Requests,
    Image,
    ImagePullSecret,
    Replicas,
    Max,
    NodesPerReplica,
    Priority,
    NoCpa,
    PauseImage,
    CpaImage,
}

impl Record for Install {
    const KEY: &str = "kubectl-warmpool/installed";

    fn validate(&self) -> anyhow::Result<()> {
        StartName::parse_all(self.values_of(InstallFlag::For)).map(drop)
    }

    fn label(&self) -> String {
        "true".into()
    }
}
