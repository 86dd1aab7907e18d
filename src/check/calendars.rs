//! Warns of a calendar whose list of holidays is about to run out.

use crate::calendar::Time;
use crate::config::{Config, Finding, Mistake, Severity, YamlFile};

/// `file` is where `config` was read from.
pub fn calendar_warnings(file: &YamlFile, config: &Config, now: Time) -> Vec<Mistake> {
    let mut findings = Vec::new();
    for (name, place, calendar) in config.every_calendar() {
        if let Some(last) = calendar.runs_out_soon(now) {
            let message =
                format!("the holidays of the calendar `{name}` are known only until {last}");
            findings.push(
                Finding::new(["holidays"], message).below(place)
                    .note("a later due date is provisional, and does not expire")
                    .help("add the next year's dates, or write rules such as `12-25` and `easter+1`; write a day that does not come back as `DATE once`"),
            );
        }
    }
    file.place(findings, Severity::Warning)
}
