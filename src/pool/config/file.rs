//! The format of `config.yaml` in a pool's ConfigMap.

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::objects::{Kind, ObjectRef, Selector, SignedDuration};
use crate::pool::names::{NamePath, StartName};
use crate::pool::record::FORMAT_VERSION;
use crate::pool::time::moment::Zone;
use crate::pool::time::week::{USUAL_LEAD_SECONDS, Week};
use crate::pool::time::window::Window;

const MAX_BYTES: usize = 64 << 10;

/// What a person declares about a pool.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ConfigFile {
    /// The starts that the pool serves. Empty means that they are inferred.
    pub starts: Vec<StartName>,
    pub user_selector: Option<Selector>,
    pub schedule: Option<Week>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Document {
    version: u64,
    pool: String,
    #[serde(rename = "for", skip_serializing_if = "Option::is_none")]
    starts: Option<Vec<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    user_selector: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    schedule: Option<ScheduleDocument>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct ScheduleDocument {
    time_zone: Zone,
    otherwise: u16,
    #[serde(skip_serializing_if = "Option::is_none")]
    lead: Option<String>,
    windows: Vec<String>,
}

/// The keys that every format version has. They are read even if the rest is invalid.
#[derive(Default, Deserialize)]
pub struct Header {
    version: Option<u64>,
    pool: Option<String>,
}

impl Header {
    /// Reads the header. If `text` is not YAML, the line that starts with `pool:` may still be.
    pub fn parse(text: &str) -> Self {
        let pool_line = || parse_yaml(text.lines().find(|line| line.starts_with("pool:"))?).ok();
        parse_yaml(text).ok().or_else(pool_line).unwrap_or_default()
    }

    pub fn is_newer(&self) -> bool {
        self.version > Some(FORMAT_VERSION)
    }

    /// Returns the workload that `pool` names. It is always in `namespace`, that of the ConfigMap.
    pub fn find_workload(&self, namespace: &str) -> Option<ObjectRef> {
        let (kind, name) = self.pool.as_ref()?.split_once('/')?;
        let path: NamePath = format!("{}/{name}", kind.to_lowercase()).parse().ok()?;
        Some(ObjectRef::new(path.kind()?, namespace, &path.name))
    }
}

fn parse_yaml<T: DeserializeOwned>(text: &str) -> Result<T> {
    ensure!(text.len() <= MAX_BYTES, "it is larger than {} KiB", MAX_BYTES >> 10);
    let options = serde_saphyr::options! {
        alias_limits: serde_saphyr::alias_limits! { max_total_replayed_events: MAX_BYTES },
        with_snippet: false,
    };
    // This skips empty documents, such as the one after a trailing `---`.
    let mut documents: Vec<T> = serde_saphyr::from_str_multiple_with_options(text, options)
        .map_err(|error| anyhow!(error.render_with_formatter(&serde_saphyr::UserMessageFormatter)))?;
    ensure!(documents.len() == 1, "it has {} YAML documents; expected 1", documents.len());
    Ok(documents.remove(0))
}

impl ConfigFile {
    /// Parses and validates `text`. A start with no namespace is in `namespace`, that of the ConfigMap.
    pub fn parse(text: &str, namespace: &str) -> Result<Self> {
        let header = Header::parse(text);
        if let Some(version) = header.version.filter(|_| header.is_newer()) {
            bail!("it has format version {version}; upgrade kubectl-warmpool");
        }
        let document: Document = parse_yaml(text)?;
        ensure!(document.version == FORMAT_VERSION, "version must be {FORMAT_VERSION}");
        ensure!(
            header.find_workload(namespace).is_some(),
            "pool is {:?}; expected deployment/NAME or statefulset/NAME, in the ConfigMap's namespace",
            document.pool
        );
        let mut starts = StartName::parse_all(&document.starts.unwrap_or_default()).context("for")?;
        starts.iter_mut().for_each(|start| _ = start.path.namespace.get_or_insert(namespace.into()));
        let user_selector = document.user_selector.map(|selector| selector.parse()).transpose();
        Ok(Self {
            starts,
            user_selector: user_selector.map_err(|error: String| anyhow!("userSelector: {error}"))?,
            schedule: document.schedule.map(ScheduleDocument::into_week).transpose().context("schedule")?,
        })
    }

    /// Formats the configuration of `workload`. Fails if [`Self::parse`] would reject the text.
    pub fn to_yaml(&self, workload: &ObjectRef) -> Result<String> {
        let kind = if workload.kind == Kind::Deployment { "deployment" } else { "statefulset" };
        let text = serde_saphyr::to_string(&Document {
            version: FORMAT_VERSION,
            pool: format!("{kind}/{}", workload.name),
            starts: (!self.starts.is_empty()).then(|| self.starts.iter().map(ToString::to_string).collect()),
            user_selector: self.user_selector.as_ref().map(ToString::to_string),
            schedule: self.schedule.as_ref().map(ScheduleDocument::from_week),
        })?;
        Self::parse(&text, &workload.namespace).map(|_| text)
    }
}

impl ScheduleDocument {
    fn from_week(week: &Week) -> Self {
        let lead = SignedDuration::from_secs(week.lead_seconds.into());
        Self {
            time_zone: week.time_zone.clone(),
            otherwise: week.otherwise,
            lead: (week.lead_seconds != USUAL_LEAD_SECONDS).then(|| format!("{lead:#}").replace(' ', "")),
            windows: week.windows.iter().map(Window::to_string).collect(),
        }
    }

    fn into_week(self) -> Result<Week> {
        let parse_lead = |text: String| {
            let seconds = crate::objects::go_duration(&text).map(|lead| lead.as_secs());
            let seconds =
                seconds.with_context(|| format!("lead is {text:?}; expected a duration such as 10m"))?;
            anyhow::Ok(seconds.try_into().unwrap_or(u32::MAX))
        };
        let parse_window = |text: &String| text.parse().map_err(|error| anyhow!("window {text:?}: {error}"));
        let week = Week {
            time_zone: self.time_zone,
            windows: self.windows.iter().map(parse_window).collect::<Result<_>>()?,
            otherwise: self.otherwise,
            lead_seconds: self.lead.map_or(Ok(USUAL_LEAD_SECONDS), parse_lead)?,
        };
        week.validate().map(|()| week)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const EXAMPLE: &str = "version: 1
pool: deployment/spaces
for: [workspacetemplate/shared/jupyterlab, pod/sample]
userSelector: app=notebook
schedule:
  timeZone: Europe/Berlin
  otherwise: 1
  lead: 1h1m1s
  windows:
    - Mon-Fri 07:00-19:00=4  # office hours
    - Sat 12pm-10am=2
";

    #[test]
    fn formatted_configuration_parses_to_the_same_values() {
        let file = ConfigFile::parse(EXAMPLE, "pools").unwrap();
        assert_eq!(file.starts[1].to_string(), "pod/pools/sample");
        assert_eq!(
            file.schedule.as_ref().map(|week| (week.lead_seconds, week.windows.len())),
            Some((3661, 2))
        );
        let workload = Header::parse(EXAMPLE).find_workload("pools").unwrap();
        assert_eq!(ConfigFile::parse(&file.to_yaml(&workload).unwrap(), "pools").unwrap(), file);
    }

    #[test]
    fn editor_variants_parse_to_the_same_values() {
        let expected = ConfigFile::parse(EXAMPLE, "pools").unwrap();
        for text in [
            format!("\u{feff}{EXAMPLE}"),
            format!("---\n# managed in Git\n{EXAMPLE}\n\n"),
            EXAMPLE.replace('\n', "  \r\n"),
            EXAMPLE.replace("deployment/", "Deployment/"),
            EXAMPLE.trim_end().into(),
            format!("{EXAMPLE}---\n"),
        ] {
            assert_eq!(ConfigFile::parse(&text, "pools").unwrap(), expected, "{text:?}");
        }
    }

    #[test]
    fn invalid_configuration_names_the_cause() {
        let windows = "    - daily=1\n".repeat(49) + "    - Sat";
        let padding = format!("#{}\nschedule:", " ".repeat(MAX_BYTES));
        for (old, new, expected) in [
            ("schedule:", "shedule:", "shedule"),
            ("otherwise", "default", "default"),
            ("version: 1", "version: 2\nfuture: true", "format version 2"),
            ("version: 1\n", "", "version"),
            ("deployment/spaces", "deployment/other/spaces", "expected deployment/NAME"),
            ("deployment/spaces", "job/spaces", "expected deployment/NAME"),
            ("pod/sample", "pod/--all", "pod/--all"),
            ("app=notebook", "a b", "userSelector"),
            ("Berlin", "Berln", "Berln"),
            ("otherwise: 1", "otherwise: 10001", "at most 10000"),
            ("1h1m1s", "7h", "at most 6h"),
            ("1h1m1s", "10", "such as 10m"),
            ("=4", "=10001", "10001"),
            ("Mon-Fri", "2027-03-04", "dates"),
            ("    - Sat", &windows, "at most 50 windows"),
            ("  otherwise: 1", "  otherwise: 1\n  otherwise: 2", "duplicate"),
            ("=2\n", "=2\n---\nversion: 1\npool: deployment/other\n", "2 YAML documents"),
            ("schedule:", &padding, "64 KiB"),
        ] {
            let error = format!("{:#}", ConfigFile::parse(&EXAMPLE.replace(old, new), "pools").unwrap_err());
            assert!(error.contains(expected), "{new:.40}: {error}");
        }
    }

    #[test]
    fn pool_is_found_in_malformed_yaml() {
        let header = Header::parse(&EXAMPLE.replace("  otherwise", "\t[otherwise"));
        assert_eq!(header.find_workload("pools"), Some(ObjectRef::new(Kind::Deployment, "pools", "spaces")));
    }
}
