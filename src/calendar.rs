//! Instants, and lengths of time as authors write them.

use std::time::Duration;

use chrono::{DateTime, TimeDelta, Utc};
use serde::Deserialize;

pub type Time = DateTime<Utc>;

const LONGEST: Duration = Duration::from_secs(100 * 365 * 24 * 3600);
const UNITS: [(&str, u64); 4] = [("ms", 1), ("s", 1_000), ("m", 60_000), ("h", 3_600_000)];

/// An exact length of time: `250ms`, `30s`, `10m`, `24h`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(try_from = "String")]
pub struct Exact(pub Duration);

impl Exact {
    pub const fn millis(millis: u64) -> Self {
        Self(Duration::from_millis(millis))
    }

    pub const fn seconds(seconds: u64) -> Self {
        Self(Duration::from_secs(seconds))
    }

    pub const fn hours(hours: u64) -> Self {
        Self::seconds(hours * 3600)
    }

    pub fn after(self, start: Time) -> Time {
        TimeDelta::from_std(self.0).ok().and_then(|delta| start.checked_add_signed(delta)).unwrap_or(Time::MAX_UTC)
    }
}

impl TryFrom<String> for Exact {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let text = text.trim();
        let unit = text.trim_start_matches(|c: char| c.is_ascii_digit());
        let count = text.strip_suffix(unit).and_then(|digits| digits.parse::<u64>().ok());
        // `10M` stays an error: it may mean minutes or months.
        let millis_per_unit = UNITS.iter().find(|(name, _)| *name == unit.trim()).map(|(_, millis)| *millis);
        match count.zip(millis_per_unit).map(|(count, millis)| Duration::from_millis(count.saturating_mul(millis))) {
            Some(length) if length.is_zero() || length > LONGEST => {
                Err(format!("`{text}` must be from 1ms to 100 years"))
            }
            Some(length) => Ok(Self(length)),
            None if ["day", "week", "month", "year"].iter().any(|word| unit.to_lowercase().contains(word)) => {
                Err(format!("`{text}` goes by a calendar, which this version does not support; use hours, as `48h`"))
            }
            None => Err(format!("`{text}` is not a duration; write it as `250ms`, `30s`, `10m` or `24h`")),
        }
    }
}
