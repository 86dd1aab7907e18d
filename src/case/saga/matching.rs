//! An event with `match`, which is for every case whose `search` fields have the event's values.

use serde_json::Value;

use crate::case::{Case, Disposition, Event, MessageStatus, SearchTerm, variables};
use crate::definition::{CaseType, EventRule};

/// For each field of the rule's `match`, the terms of which a case must have one. An empty value has none.
pub fn wanted_terms(rule: &EventRule, event: &Event) -> Result<Vec<Vec<SearchTerm>>, Disposition> {
    let mut wanted = Vec::new();
    for (field, template) in rule.matches.iter().flatten() {
        let rendered = template.render(&|name| (name == "event").then(|| variables::event(event)));
        let values =
            match rendered.map_err(|error| Disposition::new(MessageStatus::Parked, error))? {
                Value::Array(values) => values,
                single => vec![single],
            };
        let filled = values
            .iter()
            .filter(|value| value.as_str().is_none_or(|text| !text.trim().is_empty()));
        wanted.push(
            filled
                .flat_map(|value| SearchTerm::of_value(field, value))
                .collect(),
        );
    }
    Ok(wanted)
}

/// The case was found through the index, and may have changed since.
pub fn check_match(
    case_type: &CaseType,
    case: &Case,
    rule: &EventRule,
    event: &Event,
) -> Result<(), Disposition> {
    let matches = wanted_terms(rule, event)?
        .iter()
        .all(|terms| terms.iter().any(|term| term.is_of(case)));
    if !matches || case.runtime.erased {
        return Err(Disposition::new(
            MessageStatus::Ignored,
            "the case does not match",
        ));
    }
    if !case_type.fits(&rule.from, case.state.as_str()) {
        return Err(Disposition::new(
            MessageStatus::Ignored,
            format!("the case is in `{}`", case.state),
        ));
    }
    Ok(())
}
