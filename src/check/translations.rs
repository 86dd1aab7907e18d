//! Lists the texts that lack one of their type's languages.

use itertools::Itertools;

use crate::config::Finding;
use crate::definition::CaseType;

pub fn findings(case_type: &CaseType) -> Vec<Finding> {
    let mut findings = Vec::new();
    for (place, has) in case_type.languages_of_texts() {
        let missing = case_type
            .languages()
            .iter()
            .filter(|language| !has.contains(&language.as_str()))
            .join("`, `");
        if !missing.is_empty() {
            findings.push(Finding::new(
                place,
                format!("this text has no translation into `{missing}`"),
            ));
        }
    }
    findings
}
