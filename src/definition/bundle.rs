//! Puts a case type together from its file, the parts that it includes, and the schema files that they name.
//! The whole is what is stored, so a version does not change when one of those files does.

use std::path::{Path, PathBuf};

use serde_json::{Map, Value};

use super::schema_files::SchemaFiles;
use crate::config::{Finding, Mistakes, Severity, Source, YamlFile};

/// The sections of a part whose entries are added to the type's own, by name.
const SECTIONS: [&str; 10] = [
    "states",
    "actions",
    "steps",
    "events",
    "gates",
    "lookups",
    "deadlines",
    "documents",
    "links",
    "settings",
];

#[derive(Default)]
struct Bundle {
    whole: Value,
    /// Each file that has been merged, with what it says.
    merged: Vec<(YamlFile, Value)>,
    /// Every file that was asked for, whether or not it could be read.
    paths: Vec<PathBuf>,
    schema_files: SchemaFiles,
}

/// A file that names no other is given as it is.
pub fn read_case_type(path: &Path) -> Result<YamlFile, Mistakes> {
    let mut bundle = Bundle::default();
    bundle.add(path)?;
    let name = path.display().to_string();
    let of_schemas = bundle.schema_files.into_sources();
    let is_alone = bundle.merged.len() == 1 && of_schemas.is_empty();
    let mut files = bundle.merged.into_iter().map(|(file, _)| file);
    if is_alone && let Some(file) = files.next() {
        return Ok(file);
    }
    let sources = files
        .map(|file| Source {
            file,
            at: Vec::new(),
        })
        .chain(of_schemas);
    Ok(YamlFile::put_together(
        name,
        &bundle.whole,
        sources.collect(),
    ))
}

/// The file, and the others that it takes, as far as they can be found out.
pub fn files_of_case_type(path: &Path) -> Vec<PathBuf> {
    let mut bundle = Bundle::default();
    let _ = bundle.add(path);
    [bundle.paths, bundle.schema_files.paths].concat()
}

/// One file has one such path, however it was reached.
pub(super) fn identity_of(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| path.into())
}

impl Bundle {
    fn add(&mut self, path: &Path) -> Result<(), Mistakes> {
        if self.paths.contains(&identity_of(path)) {
            return Ok(());
        }
        self.paths.push(identity_of(path));
        let file = YamlFile::read(path)?;
        let is_first = self.merged.is_empty();
        let mut content: Value = file.parse()?;
        file.check_numbers()?;
        let refuse = |finding| Mistakes(file.place(vec![finding], Severity::Error));
        self.schema_files
            .embed_all(&mut content, path)
            .map_err(|failure| failure.in_file(&file))?;
        let included: Vec<String> = match content
            .as_object_mut()
            .and_then(|keys| keys.shift_remove("include"))
        {
            Some(list) => serde_json::from_value(list).map_err(|_| {
                refuse(Finding::new(["include"], "`include` takes a list of files"))
            })?,
            None => Vec::new(),
        };
        let parts: Vec<PathBuf> = included
            .iter()
            .map(|part| path.with_file_name("").join(part))
            .collect();
        if let Some(index) = parts.iter().position(|part| !part.is_file()) {
            self.paths.extend(parts.iter().cloned());
            return Err(refuse(Finding::new(
                ["include", &index.to_string()],
                "there is no such file; its path is relative to this one",
            )));
        }
        if is_first {
            self.whole = content.clone();
        } else {
            self.merge(&content).map_err(refuse)?;
        }
        self.merged.push((file, content));
        parts.iter().try_for_each(|part| self.add(part))
    }

    fn merge(&mut self, part: &Value) -> Result<(), Finding> {
        let sections = part
            .as_object()
            .ok_or_else(|| Finding::here("expected keys with values here"))?;
        for (section, content) in sections {
            let allowed = SECTIONS.into_iter().chain(["data", "search"]);
            if let Some(unknown) =
                Finding::unless_known(&[section], "section of a part", section, allowed)
            {
                return Err(unknown);
            }
            match section.as_str() {
                "search" => self.add_to_list(&[section], content)?,
                "data" => self.merge_data(content)?,
                _ => self.add_entries(&[section], content)?,
            }
        }
        Ok(())
    }

    fn merge_data(&mut self, schema: &Value) -> Result<(), Finding> {
        for (keyword, content) in entries_of(&["data"], schema)? {
            match keyword.as_str() {
                "properties" | "$defs" => self.add_entries(&["data", &keyword], &content)?,
                "required" => self.add_to_list(&["data", &keyword], &content)?,
                "type" if content == "object" => {}
                _ => {
                    return Err(Finding::new(
                        ["data", &keyword],
                        "a part's `data` takes `properties`, `required` and `$defs`",
                    ));
                }
            }
        }
        Ok(())
    }

    fn add_entries(&mut self, section: &[&str], entries: &Value) -> Result<(), Finding> {
        for (name, entry) in entries_of(section, entries)? {
            let path = [section, &[&name]].concat();
            let earlier = self.merged.iter().find_map(|(file, content)| {
                Some((
                    file,
                    path.iter().try_fold(content, |value, key| value.get(key))?,
                ))
            });
            match earlier {
                // Two files that name one schema file both have it among their definitions.
                Some((_, same)) if *same == entry && section.ends_with(&["$defs"]) => {}
                Some((file, _)) => {
                    let other = file
                        .place(vec![Finding::new(&path, "")], Severity::Error)
                        .pop()
                        .and_then(|mistake| mistake.place);
                    let (line, source) = other
                        .map(|place| (place.line, place.source_line))
                        .unwrap_or_default();
                    let finding = Finding::new(
                        &path,
                        format!("`{name}` is in `{}` twice", section.join(".")),
                    );
                    return Err(finding.note(format!(
                        "the other is at {}:{line}: {}",
                        file.name,
                        source.trim()
                    )));
                }
                None => *self.place_of(&path)? = entry,
            }
        }
        Ok(())
    }

    fn add_to_list(&mut self, path: &[&str], items: &Value) -> Result<(), Finding> {
        let items = items
            .as_array()
            .ok_or_else(|| Finding::new(path, "expected a list here"))?;
        let list = self.place_of(path)?;
        let mut all = list.as_array().cloned().unwrap_or_default();
        all.extend(
            items
                .iter()
                .filter(|item| !list.as_array().is_some_and(|own| own.contains(item)))
                .cloned(),
        );
        *list = all.into();
        Ok(())
    }

    fn place_of(&mut self, path: &[&str]) -> Result<&mut Value, Finding> {
        let mut place = &mut self.whole;
        for key in path {
            if !(place.is_object() || place.is_null()) {
                return Err(Finding::new(
                    path,
                    "the case type has no keys with values where this belongs",
                ));
            }
            place = &mut place[*key];
        }
        Ok(place)
    }
}

fn entries_of(path: &[&str], section: &Value) -> Result<Map<String, Value>, Finding> {
    match section {
        Value::Object(entries) => Ok(entries.clone()),
        Value::Null => Ok(Map::new()),
        _ => Err(Finding::new(path, "expected keys with values here")),
    }
}
