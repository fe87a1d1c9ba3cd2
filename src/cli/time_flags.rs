//! The flags that name a time.

use anyhow::{Context, Result};
use jiff::tz::TimeZone;

use crate::pool::time::moment::{UNNAMED_ZONE, Until, When, Zone};
use crate::pool::time::week::MAX_LEAD_SECONDS;

#[derive(clap::Args)]
pub struct ZoneFlag {
    /// The zone of clock times, such as Europe/Berlin [default: this machine's]
    #[arg(long, value_name = "ZONE", value_parser = |name: &str| Zone::try_from(name.to_owned()))]
    pub time_zone: Option<Zone>,
}

/// `None` if it has no name. A machine that sets none is in UTC.
pub fn local_zone() -> Option<Zone> {
    match TimeZone::try_system() {
        Ok(zone) => zone.iana_name().is_some().then_some(Zone(zone)),
        Err(_) => std::env::var_os("TZ").is_none().then(Zone::default),
    }
}

impl ZoneFlag {
    /// Times that need no zone are shown in UTC if there is none.
    pub fn of<'w>(&self, times: impl IntoIterator<Item = &'w When>) -> Result<Zone> {
        let is_needed = times.into_iter().any(|it| !matches!(it, When::After(_) | When::Exact(_)));
        self.time_zone.clone().or_else(local_zone).or((!is_needed).then(Zone::default)).context(UNNAMED_ZONE)
    }
}

#[derive(clap::Args)]
pub struct UntilFlags {
    /// Have the agent end the pause then: 3h, 12:00, 'Mon 07:00' or 2027-03-04T08:30:00Z
    #[arg(long, value_name = "TIME")]
    until: Option<When>,
    #[command(flatten)]
    zone: ZoneFlag,
}

impl UntilFlags {
    pub fn read(self) -> Result<Option<Until>> {
        self.until.map(|when| Ok(Until { zone: self.zone.of([&when])?, when })).transpose()
    }
}

/// How long before it is needed a placeholder is asked for.
pub fn lead(text: &str) -> Result<std::time::Duration, String> {
    match crate::cluster::duration(text)? {
        _ if text.parse::<u32>().is_ok_and(|number| number > 0) => Err(format!("give a unit, as in {text}m")),
        lead if lead.as_secs() > MAX_LEAD_SECONDS.into() => {
            Err(format!("the most is {}h", MAX_LEAD_SECONDS / 3600))
        }
        lead => Ok(lead),
    }
}
