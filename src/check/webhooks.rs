//! Warns of a webhook's pattern that no fact fits.

use crate::config::{Config, Finding, Mistake, Severity, YamlFile, fits_pattern};
use crate::definition::Definition;

/// `file` is where `config` was read from.
pub fn webhook_warnings(
    file: &YamlFile,
    config: &Config,
    definitions: &[Definition],
) -> Vec<Mistake> {
    let facts: Vec<String> = definitions
        .iter()
        .flat_map(|each| each.case_type.fact_types())
        .collect();
    let mut findings = Vec::new();
    for (name, webhook) in &config.webhooks {
        for (index, pattern) in webhook.facts.iter().enumerate() {
            if !facts.iter().any(|fact| fits_pattern(pattern, fact)) {
                let finding = Finding::new(
                    ["webhooks", name, "facts", &index.to_string()],
                    format!("no case type has a fact that fits `{pattern}`"),
                );
                findings.push(finding.help(
                    "`*` stands for one word between dots, and `#` for any number: `case.TYPE.#`",
                ));
            }
        }
    }
    file.place(findings, Severity::Warning)
}
