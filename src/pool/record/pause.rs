//! The record of a pause.

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::{Record, Stop, validate_replicas};
use crate::objects::slim::is_empty;
use crate::objects::{Metadata, Timestamp};
use crate::pool::time::moment::{Moment, Zone};

/// On a paused pool's workload, and on the Deployment of a CPA that was stopped for it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Pause {
    /// The count to go back to.
    pub replicas: i32,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub by: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub at: Option<Timestamp>,
    /// On a CPA: the pools, as `NAMESPACE/NAME`, for which it stays stopped.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub pools: Vec<String>,
    /// Set when the pause is the first half of a `stop`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stop: Option<Stop>,
    /// When the agent is to resume the pool, and the zone in which that was given.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub until: Option<Timestamp>,
    #[serde(default, rename = "timeZone", skip_serializing_if = "Option::is_none")]
    pub time_zone: Option<Zone>,
    /// Set when the pool's schedule gives 0, and nobody has paused it by hand.
    #[serde(default, skip_serializing_if = "is_empty")]
    pub scheduled: bool,
}

impl Pause {
    pub const DETAILS_LABEL: &str = "kubectl-warmpool/pause";

    pub fn end(&self) -> Option<Moment> {
        self.until.map(|time| Moment { time, zone: self.time_zone.clone().unwrap_or_default() })
    }

    /// Whether the agent is to end it, by a deadline or by the schedule.
    pub fn is_timed(&self) -> bool {
        self.scheduled || self.until.is_some()
    }

    /// Whether the object has a valid record of a pause by its schedule.
    pub fn is_scheduled_on(metadata: &Metadata) -> bool {
        Self::read(metadata).is_ok_and(|pause| pause.is_some_and(|pause| pause.scheduled))
    }

    /// Parses the value that [`Record::details_label`] writes.
    fn parse_details(details: &str) -> Option<Self> {
        let [origin, at, until, _checksum] = Vec::from_iter(details.split('.'))[..] else { return None };
        let parse_time = |seconds: &str| match seconds {
            "none" => Some(None),
            _ => Timestamp::from_second(seconds.parse().ok()?).ok().map(Some),
        };
        let scheduled = ["manual", "schedule"].contains(&origin).then_some(origin == "schedule")?;
        Some(Self { scheduled, at: parse_time(at)?, until: parse_time(until)?, ..Self::default() })
    }
}

impl Record for Pause {
    const KEY: &str = "kubectl-warmpool/paused-replicas";
    const DETAILS_KEY: Option<&str> = Some(Self::DETAILS_LABEL);

    fn label(&self) -> String {
        self.replicas.to_string()
    }

    /// `ORIGIN.AT.UNTIL.CHECKSUM`. The checksum rejects the annotation of an earlier pause with the same count.
    fn details_label(&self) -> Option<String> {
        let origin = if self.scheduled { "schedule" } else { "manual" };
        let [at, until] =
            [self.at, self.until].map(|time| time.map_or("none".into(), |time| time.as_second().to_string()));
        Some(format!("{origin}.{at}.{until}.{:08x}", crc32fast::hash(self.annotation().as_bytes())))
    }

    fn from_labels(label: &str, details: Option<&str>) -> Result<Option<Self>> {
        let replicas =
            label.parse().ok().with_context(|| format!("its label {label:?} is not a replica count"))?;
        let details = details.map_or(Some(Self::default()), Self::parse_details);
        let details = details.with_context(|| format!("label {} is malformed", Self::DETAILS_LABEL))?;
        Ok(Some(Self { replicas, ..details }))
    }

    fn validate(&self) -> Result<()> {
        validate_replicas(self.replicas)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::pool::record::RecordError;

    fn read(labels: [Option<&str>; 2], annotation: Option<&str>) -> Result<Option<Pause>, RecordError> {
        let to_entry = |(key, value): (&str, Option<&str>)| Some((key.to_owned(), value?.to_owned()));
        Pause::read(&Metadata {
            labels: [Pause::KEY, Pause::DETAILS_LABEL].into_iter().zip(labels).filter_map(to_entry).collect(),
            annotations: to_entry((Pause::KEY, annotation)).into_iter().collect(),
            ..Metadata::default()
        })
    }

    #[test]
    fn the_label_decides_whether_a_record_counts() {
        let stored = r#"{"at":"2027-01-02T10:00:00Z","by":"admin","replicas":3,"version":1}"#;
        let record = read([Some("3"), None], Some(stored)).unwrap().unwrap();
        assert_eq!((record.replicas, record.by.as_deref()), (3, Some("admin")));
        assert_eq!(record.annotation(), stored);

        let count_only = Some(Pause { replicas: 5, ..Pause::default() });
        assert_eq!(read([None, None], Some(stored)).unwrap(), None);
        assert_eq!(read([Some("5"), None], Some(stored)).unwrap(), count_only);
        assert_eq!(read([Some("5"), None], None).unwrap(), count_only);
    }

    #[test]
    fn deadline_and_origin_survive_any_other_annotation() {
        let manual = Pause { replicas: 3, at: "2027-01-02T10:00:00Z".parse().ok(), ..Pause::default() };
        let timed = |until: &str| Pause { until: until.parse().ok(), ..manual.clone() };
        let scheduled = Pause { replicas: 3, scheduled: true, ..Pause::default() };
        let pauses =
            [timed("2027-01-02T11:00:00Z"), timed("2027-06-01T00:00:00Z"), manual.clone(), scheduled];
        for current in &pauses {
            let details = current.details_label();
            crate::objects::labels::check_value(details.as_ref().unwrap()).unwrap();
            for annotation in pauses.iter().map(|other| Some(other.annotation())).chain([None]) {
                let record = read([Some("3"), details.as_deref()], annotation.as_deref()).unwrap();
                assert_eq!(record.as_ref(), Some(current), "{annotation:?}");
            }
        }
    }

    #[test]
    fn invalid_record_is_an_error_that_names_the_cause() {
        for (labels, annotation, expected) in [
            ([Some("3"), None], Some(r#"{"version":2,"replicas":3}"#), "upgrade"),
            ([Some("3"), None], Some(r#"{"replicas":3}"#), "no format version"),
            ([Some("three"), None], None, "not a replica count"),
            ([Some("10001"), None], None, "outside 0 to 10000"),
            ([Some("3"), Some("manual.soon")], None, "malformed"),
        ] {
            let error = read(labels, annotation).unwrap_err().to_string();
            assert!(error.contains(expected), "{error}");
        }
    }
}
