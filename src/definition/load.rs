use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::Value;

use super::{CaseType, validate};
use crate::config::{Config, Mistake, Mistakes, YamlFile};

/// A case type with the file that it came from.
pub struct Definition {
    pub case_type: Arc<CaseType>,
    pub file: YamlFile,
}

impl Definition {
    pub fn from_file(file: YamlFile, config: &Config) -> Result<Self, Mistakes> {
        let case_type: CaseType = file.parse()?;
        file.report(validate::findings(&case_type, config))?;
        Ok(Self { case_type: Arc::new(case_type), file })
    }

    /// Whether `other` differs at most in comments and layout.
    pub fn says_the_same_as(&self, other: &str) -> bool {
        let content = |text| YamlFile::new("", text).parse::<Value>().ok();
        self.file.text == other || content(other).is_some_and(|theirs| content(&self.file.text) == Some(theirs))
    }
}

/// Reads every case type, and reports the mistakes of all files at once.
pub fn load_folder(config: &Config) -> Result<Vec<Definition>, Mistakes> {
    let folder = &config.case_types;
    let paths = yaml_files(folder).map_err(|error| Mistake::in_file(folder.display(), error))?;
    if paths.is_empty() {
        return Err(Mistake::in_file(folder.display(), "this folder holds no case type (*.yaml)").into());
    }
    let mut definitions: Vec<Definition> = Vec::new();
    let mut mistakes = Vec::new();
    for path in paths {
        match YamlFile::read(&path).map_err(Mistakes::from).and_then(|file| Definition::from_file(file, config)) {
            Ok(definition) => {
                let name = &definition.case_type.name;
                if let Some(first) = definitions.iter().find(|other| other.case_type.name == *name) {
                    mistakes
                        .push(Mistake::in_file(path.display(), format!("{} defines `{name}` too", first.file.name)));
                }
                definitions.push(definition);
            }
            Err(more) => mistakes.extend(more.0),
        }
    }
    if mistakes.is_empty() { Ok(definitions) } else { Err(Mistakes(mistakes)) }
}

fn yaml_files(folder: &Path) -> std::io::Result<Vec<PathBuf>> {
    let mut paths = Vec::new();
    for entry in std::fs::read_dir(folder)? {
        let entry = entry?;
        let name = entry.file_name().to_string_lossy().to_lowercase();
        // Editors and macOS leave hidden companions beside a file.
        if !name.starts_with('.') && (name.ends_with(".yaml") || name.ends_with(".yml")) {
            paths.push(entry.path());
        }
    }
    paths.sort();
    Ok(paths)
}
