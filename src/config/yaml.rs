//! Reads YAML into types, and finds the line that a mistake is on.

use std::path::{Path, PathBuf};

use indexmap::IndexMap;
use itertools::Itertools;
use serde::de::{Deserialize, DeserializeOwned, Deserializer};
use serde_saphyr::{Error, Location, MessageFormatter, Spanned, UserMessageFormatter};

use super::in_plain_words;
use super::mistake::{Finding, Mistake, Mistakes, Place, Severity, suggestion};
use super::yaml_outline::{Node, locate, path_at};
use crate::expr::numbers;

/// A comment that accepts the warnings on its line, or on the next one if it stands alone. A reason must follow.
const ACCEPT: &str = "# accept:";

pub struct YamlFile {
    pub name: String,
    pub text: String,
    /// For a text that is put together from several files: those files, in which its mistakes are shown.
    sources: Vec<Source>,
}

pub struct Source {
    pub file: YamlFile,
    /// The path at which the whole has this file's content.
    pub at: Vec<String>,
}

impl YamlFile {
    pub fn new(name: impl Into<String>, text: &str) -> Self {
        Self {
            name: name.into(),
            text: text.trim_start_matches('\u{feff}').into(),
            sources: Vec::new(),
        }
    }

    pub fn put_together(name: String, content: &serde_json::Value, sources: Vec<Source>) -> Self {
        // With each key on a line of its own, a line tells a path.
        Self {
            name,
            text: format!("{content:#}\n"),
            sources,
        }
    }

    /// The names of the files that it is put together from, beside its own.
    pub fn parts(&self) -> impl Iterator<Item = &str> {
        self.sources
            .iter()
            .map(|source| source.file.name.as_str())
            .filter(|name| *name != self.name)
            .unique()
    }

    pub fn read(path: &Path) -> Result<Self, Mistake> {
        let text = std::fs::read_to_string(path)
            .map_err(|error| Mistake::in_file(path.display(), error))?;
        Ok(Self::new(path.display().to_string(), &text))
    }

    pub fn parse<T: DeserializeOwned>(&self) -> Result<T, Mistake> {
        let options = serde_saphyr::options! { strict_booleans: true, with_snippet: false };
        serde_saphyr::from_str_with_options(&self.text, options).map_err(|error| {
            let (message, help) = explain(error.original_error());
            let mistake = self.mistake(error.location(), message, help);
            self.in_its_source(mistake)
        })
    }

    fn in_its_source(&self, mistake: Mistake) -> Mistake {
        if self.sources.is_empty() {
            return mistake;
        }
        let whole = Self::new("", &self.text).parse().ok();
        let path = whole
            .zip(mistake.place.as_ref())
            .map(|(whole, place)| path_at(&whole, place.line as u64));
        let finding = Finding {
            help: mistake.help.clone(),
            ..Finding::new(path.unwrap_or_default(), &mistake.message)
        };
        self.place(vec![finding], Severity::Error)
            .pop()
            .unwrap_or(mistake)
    }

    /// Refuses the numbers that `parse` would round.
    pub fn check_numbers(&self) -> Result<(), Mistakes> {
        let mut mistakes = Vec::new();
        let mut nodes: Vec<Spanned<Node>> = self.parse().into_iter().collect();
        while let Some(node) = nodes.pop() {
            match node.value {
                Node::List(items) => nodes.extend(items.into_iter().rev()),
                Node::Map(entries) => {
                    nodes.extend(entries.into_iter().rev().map(|(_, value)| value))
                }
                Node::Double => {
                    let span = node.defined.span();
                    let written = self
                        .text
                        .chars()
                        .skip(span.offset() as usize)
                        .take(span.len() as usize);
                    let digits: String = written.filter(|c| *c != '_').collect();
                    if !numbers::is_exact(&digits) {
                        let message = format!("the number {digits} {}", numbers::INEXACT);
                        mistakes.push(self.mistake(Some(node.defined), message, None));
                    }
                }
                Node::Scalar => {}
            }
        }
        if mistakes.is_empty() {
            Ok(())
        } else {
            Err(Mistakes(mistakes))
        }
    }

    pub fn report(&self, findings: Vec<Finding>) -> Result<(), Mistakes> {
        if findings.is_empty() {
            Ok(())
        } else {
            Err(Mistakes(self.place(findings, Severity::Error)))
        }
    }

    /// Gives each finding its file and line, and sorts them by those. It leaves out the warnings that are accepted.
    pub fn place(&self, findings: Vec<Finding>, severity: Severity) -> Vec<Mistake> {
        if findings.is_empty() {
            return Vec::new();
        }
        let mut files: Vec<(&Self, &[String])> = self
            .sources
            .iter()
            .map(|source| (&source.file, source.at.as_slice()))
            .collect();
        if files.is_empty() {
            files.push((self, &[]));
        }
        let outlines: Vec<Option<Spanned<Node>>> =
            files.iter().map(|(file, _)| file.parse().ok()).collect();
        let mut mistakes = Vec::new();
        for finding in findings {
            let candidates = files
                .iter()
                .zip(&outlines)
                .filter_map(|((file, at), outline)| {
                    let (location, depth) =
                        locate(outline.as_ref()?, finding.path.strip_prefix(*at)?);
                    Some((at.len() + depth, *file, Some(location)))
                });
            // Of files that have as much of the path, the first counts.
            let (_, file, location) = candidates
                .rev()
                .max_by_key(|(depth, ..)| *depth)
                .unwrap_or((0, self, None));
            if severity == Severity::Error
                || !location.is_some_and(|location| file.accepts(location.line() as usize))
            {
                mistakes.push(Mistake {
                    severity,
                    note: finding.note,
                    ..file.mistake(location, finding.message, finding.help)
                });
            }
        }
        mistakes.sort_by_key(|mistake| {
            (
                mistake.file.clone(),
                mistake.place.as_ref().map(|place| place.line),
            )
        });
        mistakes
    }

    fn accepts(&self, line: usize) -> bool {
        let line_at = |number: usize| {
            number
                .checked_sub(1)
                .and_then(|index| self.text.lines().nth(index))
                .unwrap_or_default()
        };
        let beside = line_at(line).split_once(ACCEPT).map(|(_, reason)| reason);
        let above = line_at(line.saturating_sub(1))
            .trim_start()
            .strip_prefix(ACCEPT);
        beside
            .or(above)
            .is_some_and(|reason| !reason.trim().is_empty())
    }

    fn mistake(
        &self,
        location: Option<Location>,
        message: String,
        help: Option<String>,
    ) -> Mistake {
        let place = location.and_then(|location| {
            let (line, column) = (location.line() as usize, location.column() as usize);
            let source_line = self
                .text
                .lines()
                .nth(line.checked_sub(1)?)
                .unwrap_or_default()
                .into();
            Some(Box::new(Place {
                line,
                column,
                length: location.span().len() as usize,
                source_line,
            }))
        });
        Mistake {
            place,
            help,
            ..Mistake::in_file(&self.name, message)
        }
    }
}

/// The YAML files in a folder, sorted by name. A folder without any is a mistake.
pub fn yaml_files(folder: &Path) -> Result<Vec<PathBuf>, Mistake> {
    let entries = std::fs::read_dir(folder).and_then(Iterator::collect::<Result<Vec<_>, _>>);
    let is_yaml = |entry: &std::fs::DirEntry| {
        let name = entry.file_name().to_string_lossy().to_lowercase();
        // Editors and macOS leave hidden companions beside a file.
        !name.starts_with('.') && (name.ends_with(".yaml") || name.ends_with(".yml"))
    };
    let entries = entries.map_err(|error| Mistake::in_file(folder.display(), error))?;
    let mut paths: Vec<PathBuf> = entries
        .into_iter()
        .filter(is_yaml)
        .map(|entry| entry.path())
        .collect();
    paths.sort();
    if paths.is_empty() {
        Err(Mistake::in_file(
            folder.display(),
            "this folder holds no *.yaml file",
        ))
    } else {
        Ok(paths)
    }
}

/// For a section in which `name:` with nothing after it means `name: {}`.
pub fn entries_or_default<'de, D, Name, T>(deserializer: D) -> Result<IndexMap<Name, T>, D::Error>
where
    D: Deserializer<'de>,
    Name: Deserialize<'de> + std::hash::Hash + Eq,
    T: Deserialize<'de> + Default,
{
    let entries =
        Option::<IndexMap<Name, Option<T>>>::deserialize(deserializer)?.unwrap_or_default();
    Ok(entries
        .into_iter()
        .map(|(name, entry)| (name, entry.unwrap_or_default()))
        .collect())
}

/// The parser's error in an author's words, and a hint where there is one.
fn explain(error: &Error) -> (String, Option<String>) {
    match error {
        Error::SerdeUnknownField {
            field, expected, ..
        } => (
            format!("unknown key `{field}`"),
            Some(suggestion(field, expected.iter().copied())),
        ),
        Error::SerdeUnknownVariant {
            variant, expected, ..
        } => (
            format!("unknown value `{variant}`"),
            Some(suggestion(variant, expected.iter().copied())),
        ),
        Error::InvalidBooleanStrict { .. } => (
            "this is not a boolean".into(),
            Some("write `true` or `false`".into()),
        ),
        Error::Unexpected {
            expected: "mapping start",
            ..
        } => ("expected keys with values here".into(), None),
        Error::Unexpected {
            expected: "sequence start",
            ..
        } => (
            "expected a list here".into(),
            Some("write it as `[a, b]`".into()),
        ),
        Error::InvalidScalar { ty, .. } => (
            in_plain_words(&format!("expected {ty}")),
            Some("write a number without quotes".into()),
        ),
        _ => (
            in_plain_words(&UserMessageFormatter.format_message(error)),
            None,
        ),
    }
}
