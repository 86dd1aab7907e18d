//! Compares the overrides in `casework.yaml` with the settings that case types declare.

use serde_json::Value;

use crate::config::{Config, Finding, Mistake, Severity, YamlFile};
use crate::definition::{Definition, Shape};

/// `file` is where `config` was read from.
pub fn setting_warnings(
    file: &YamlFile,
    config: &Config,
    definitions: &[Definition],
) -> Vec<Mistake> {
    let for_all = config
        .settings
        .iter()
        .map(|(name, given)| (vec!["settings", name], name, given));
    let for_tenants = config.tenants.iter().flat_map(|(tenant, own)| {
        own.settings
            .iter()
            .map(move |(name, given)| (vec!["tenants", tenant, "settings", name], name, given))
    });
    let types = || definitions.iter().map(|each| &each.case_type);
    let mut findings = Vec::new();
    for (place, name, given) in for_all.chain(for_tenants) {
        let declared = types().flat_map(|each| each.settings.keys().map(String::as_str));
        findings.extend(Finding::unless_known(
            &place,
            "setting of a case type",
            name,
            declared,
        ));
        let misfit = types().find_map(|each| {
            let declared = each.settings.get(name)?;
            Some((
                each,
                given.values().find_map(|value| misfit(declared, value))?,
            ))
        });
        if let Some((case_type, misfit)) = misfit {
            findings.push(Finding::new(
                &place,
                format!(
                    "this does not fit the setting in `{}`: {misfit}",
                    case_type.name
                ),
            ));
        }
    }
    file.place(findings, Severity::Warning)
}

fn misfit(declared: &Value, given: &Value) -> Option<String> {
    if let (Some(declared), Some(given)) = (declared.as_object(), given.as_object()) {
        return given
            .iter()
            .find_map(|(name, given)| match declared.get(name) {
                Some(declared) => misfit(declared, given),
                // An empty table is there to be filled.
                None if declared.is_empty() => None,
                None => Some(format!("that has no `{name}`")),
            });
    }
    let (declared, given) = (Shape::of_value(declared), Shape::of_value(given));
    (!declared.is_comparable_with(&given))
        .then(|| format!("that has {declared} where this has {given}"))
}
