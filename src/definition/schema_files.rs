//! Makes a `$ref` to a file one within its schema, by copying the file into that schema's `$defs`.

use std::path::{Path, PathBuf};

use serde_json::Value;

use super::bundle::identity_of;
use super::subschemas_of;
use crate::config::{Finding, Mistakes, Severity, Source, YamlFile};
use crate::expr::json::pointer_to;

#[derive(Default)]
pub struct SchemaFiles {
    /// Every file that was asked for, whether or not it could be read.
    pub paths: Vec<PathBuf>,
    sources: Vec<Source>,
}

pub enum Failure {
    /// In the file that is being read.
    Here(Finding),
    Elsewhere(Mistakes),
}

impl Failure {
    pub fn in_file(self, file: &YamlFile) -> Mistakes {
        match self {
            Self::Here(finding) => Mistakes(file.place(vec![finding], Severity::Error)),
            Self::Elsewhere(mistakes) => mistakes,
        }
    }
}

/// The schema of the data, an input or an event, while files are copied into it.
struct Root {
    place: Vec<String>,
    definitions: serde_json::Map<String, Value>,
}

impl SchemaFiles {
    pub fn into_sources(self) -> Vec<Source> {
        self.sources
    }

    /// `content` is that of a case type or a part, in the file at `path`.
    pub fn embed_all(&mut self, content: &mut Value, path: &Path) -> Result<(), Failure> {
        for place in places_of_schemas(content) {
            let Some(schema) = content.pointer_mut(&pointer_to(&place)) else {
                continue;
            };
            let mut root = Root {
                place,
                definitions: Default::default(),
            };
            self.redirect(schema, path, "", &mut root)
                .map_err(|failure| match failure {
                    Failure::Here(finding) => Failure::Here(finding.below(&root.place)),
                    other => other,
                })?;
            if !root.definitions.is_empty() {
                json_patch::merge(schema, &serde_json::json!({"$defs": {}}));
                for (name, definition) in root.definitions {
                    schema["$defs"][name] = definition;
                }
            }
        }
        Ok(())
    }

    /// Rewrites the `$ref`s of a schema from the file at `path`, which the root has below `prefix`.
    fn redirect(
        &mut self,
        schema: &mut Value,
        path: &Path,
        prefix: &str,
        root: &mut Root,
    ) -> Result<(), Failure> {
        let subschemas = subschemas_of(schema);
        let ids: Vec<String> = subschemas
            .iter()
            .filter_map(|(_, each)| Some(each["$id"].as_str()?.into()))
            .collect();
        let references: Vec<(Vec<String>, String)> = subschemas
            .into_iter()
            .filter_map(|(place, each)| Some((place, each["$ref"].as_str()?.into())))
            .collect();
        for (mut place, target) in references {
            place.push("$ref".into());
            let (address, fragment) = target.split_once('#').unwrap_or((&target, ""));
            let is_file = [".yaml", ".yml", ".json"]
                .iter()
                .any(|end| address.ends_with(end))
                && !address.contains(':')
                && !ids.iter().any(|id| id.ends_with(address));
            let start = if is_file {
                self.embed(&path.with_file_name("").join(address), &place, root)?
            } else if address.is_empty() && (fragment.is_empty() || fragment.starts_with('/')) {
                prefix.into()
            } else {
                continue;
            };
            if let Some(reference) = schema.pointer_mut(&pointer_to(&place)) {
                *reference = format!("#{start}{fragment}").into();
            }
        }
        Ok(())
    }

    /// Gives the JSON Pointer at which the root has the file.
    fn embed(
        &mut self,
        path: &Path,
        named_at: &[String],
        root: &mut Root,
    ) -> Result<String, Failure> {
        let name = self.name_of(path);
        let prefix = format!("/$defs/{name}");
        if root.definitions.contains_key(&name) {
            return Ok(prefix);
        }
        if !path.is_file() {
            return Err(Failure::Here(Finding::new(
                named_at,
                "there is no such file; its path is relative to this one",
            )));
        }
        let read = || {
            let file = YamlFile::read(path)?;
            file.check_numbers()?;
            Ok::<(Value, YamlFile), Mistakes>((file.parse()?, file))
        };
        let (mut schema, file) = read().map_err(Failure::Elsewhere)?;
        if let Some(keywords) = schema.as_object_mut() {
            keywords.retain(|keyword, _| keyword != "$id" && keyword != "$schema");
        }
        // It is there before it is followed, since files can name each other.
        root.definitions.insert(name.clone(), Value::Null);
        self.redirect(&mut schema, path, &prefix, root)
            .map_err(|failure| Failure::Elsewhere(failure.in_file(&file)))?;
        self.sources.push(Source {
            file,
            at: [&root.place[..], &["$defs".into(), name.clone()]].concat(),
        });
        root.definitions.insert(name, schema);
        Ok(prefix)
    }

    /// The file's own name, and a number if an earlier file has that too. It is the same on every machine.
    fn name_of(&mut self, path: &Path) -> String {
        let identity = identity_of(path);
        if !self.paths.contains(&identity) {
            self.paths.push(identity.clone());
        }
        let name_of = |path: &Path| {
            path.file_name()
                .unwrap_or_default()
                .to_string_lossy()
                .replace(|c: char| !c.is_ascii_alphanumeric(), "-")
        };
        let name = name_of(&identity);
        let earlier = self.paths.iter().take_while(|each| **each != identity);
        match earlier.filter(|each| name_of(each) == name).count() {
            0 => name,
            namesakes => format!("{name}-{}", namesakes + 1),
        }
    }
}

fn places_of_schemas(content: &Value) -> Vec<Vec<String>> {
    let mut places = vec![vec!["data".to_owned()]];
    for (section, below) in [
        ("actions", &["input"][..]),
        ("steps", &["task", "input"]),
        ("events", &["schema"]),
    ] {
        for name in content[section]
            .as_object()
            .into_iter()
            .flat_map(serde_json::Map::keys)
        {
            places.push(
                [section, name]
                    .iter()
                    .chain(below)
                    .map(|key| (*key).to_owned())
                    .collect(),
            );
        }
    }
    places
}
