//! Reads the files of case types, and checks them alone and against each other.

use std::sync::Arc;

use itertools::Itertools;
use serde_json::Value;

use super::{CaseType, read_case_type, validate};
use crate::config::{Config, Mistake, Mistakes, YamlFile, yaml_files};

/// A case type with the file that it came from.
pub struct Definition {
    pub case_type: Arc<CaseType>,
    pub file: YamlFile,
}

impl Definition {
    /// Checks it by itself. What it says of other types is taken on trust.
    pub fn from_file(file: YamlFile, config: &Config) -> Result<Self, Mistakes> {
        let definition = Self::read(file, config)?;
        definition.check(config, None)?;
        Ok(definition)
    }

    fn read(file: YamlFile, config: &Config) -> Result<Self, Mistakes> {
        file.check_numbers()?;
        Ok(Self::unchecked(file, config)?)
    }

    fn check(&self, config: &Config, project: Option<&[&CaseType]>) -> Result<(), Mistakes> {
        self.file
            .report(validate::findings(&self.case_type, config, project))
    }

    /// Reads an earlier version, which need not fit today's configuration.
    pub fn unchecked(file: YamlFile, config: &Config) -> Result<Self, Mistake> {
        Ok(Self {
            case_type: Arc::new(CaseType::read(&file, config)?),
            file,
        })
    }

    /// Whether `other` differs at most in comments and layout.
    pub fn says_the_same_as(&self, other: &str) -> bool {
        let content = |text| YamlFile::new("", text).parse::<Value>().ok();
        self.file.text == other
            || content(other).is_some_and(|theirs| content(&self.file.text) == Some(theirs))
    }
}

/// Reads every case type, and reports the mistakes of all files at once.
pub fn load_folder(config: &Config) -> Result<Vec<Definition>, Mistakes> {
    let (definitions, mistakes) = load_each(config)?;
    if mistakes.is_empty() {
        Ok(definitions)
    } else {
        Err(Mistakes(mistakes))
    }
}

/// The case types that load, and the mistakes of the others.
pub fn load_each(config: &Config) -> Result<(Vec<Definition>, Vec<Mistake>), Mistake> {
    let files = yaml_files(&config.case_types)?;
    let read = files
        .iter()
        .map(|path| Definition::read(read_case_type(path)?, config))
        .collect_vec();
    let types = read
        .iter()
        .flatten()
        .map(|each| each.case_type.clone())
        .collect_vec();
    let types = types.iter().map(Arc::as_ref).collect_vec();
    // A type that cannot be read would be reported as missing by all that name it.
    let project = (types.len() == read.len()).then_some(types.as_slice());

    let mut definitions: Vec<Definition> = Vec::new();
    let mut mistakes = Vec::new();
    for definition in read {
        match definition.and_then(|each| each.check(config, project).map(|()| each)) {
            Ok(definition) => {
                for other in &definitions {
                    if let Some(what) = clash(&definition.case_type, &other.case_type) {
                        let message = format!("{} {what} too", other.file.name);
                        mistakes.push(Mistake::in_file(&definition.file.name, message));
                    }
                }
                definitions.push(definition);
            }
            Err(more) => mistakes.extend(more.0),
        }
    }
    Ok((definitions, mistakes))
}

/// Without `match` a message affects one case, so an event that does not name its case by `subject` can belong to one type only.
fn clash(ours: &CaseType, theirs: &CaseType) -> Option<String> {
    if ours.name == theirs.name {
        return Some(format!("defines `{}`", ours.name));
    }
    let exclusive = |a: &CaseType, b: &CaseType| {
        let mut own_way = a
            .events
            .iter()
            .filter(|(_, rule)| rule.reference.is_some() || rule.create.is_some());
        own_way
            .find(|(kind, _)| b.heard_event_types().any(|heard| heard == *kind))
            .map(|(kind, _)| kind.clone())
    };
    exclusive(ours, theirs)
        .or_else(|| exclusive(theirs, ours))
        .map(|kind| format!("listens for `{kind}`, which has `create` or `reference`,"))
}
