//! Drafts a case type and an import map from an export, and tries them on the whole file.

use std::collections::HashSet;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{anyhow, ensure};
use heck::{ToLowerCamelCase, ToSnakeCase};
use indexmap::{IndexMap, IndexSet};
use itertools::Itertools;

use super::guesses::Roles;
use super::profile::Table;
use super::{Reading, yaml};
use crate::calendar::Time;
use crate::case::Actor;
use crate::config::{Config, NAME_RULE, YamlFile, is_name};
use crate::definition::Definition;
use crate::jobs::import::source::{Hints, Source};
use crate::jobs::import::{ImportMap, Line, Options, read_file, rehearse};

/// A state with one of these words in its name is taken to close a case.
const CLOSING_WORDS: [&str; 24] = [
    "closed",
    "complete",
    "completed",
    "done",
    "final",
    "finaled",
    "finalized",
    "finished",
    "resolved",
    "cancelled",
    "canceled",
    "rejected",
    "denied",
    "declined",
    "refused",
    "withdrawn",
    "expired",
    "void",
    "voided",
    "revoked",
    "archived",
    "dismissed",
    "duplicate",
    "abandoned",
];
/// Words that a case type gives a meaning of its own.
const KEYWORDS: [&str; 8] = [
    "any", "previous", "create", "claim", "release", "null", "true", "false",
];

pub struct Draft {
    pub type_name: String,
    pub files: Vec<(PathBuf, String)>,
    /// What was guessed, a sentence each.
    pub notes: Vec<String>,
}

/// All that the two files are written from.
pub struct Plan<'a> {
    pub type_name: String,
    pub reading: &'a Reading,
    pub table: Table,
    pub roles: Roles,
    pub sheet: Option<String>,
    /// The name of the field for each column that is one.
    pub fields: IndexMap<usize, String>,
    /// The first is where a new case starts.
    pub states: IndexMap<String, DraftState>,
}

#[derive(Default)]
pub struct DraftState {
    /// How the file writes it. The first is its title.
    pub spellings: Vec<String>,
    pub is_final: bool,
    /// The states from which a log shows a case entering it. With none, it can be entered from any.
    pub entered_from: IndexSet<String>,
}

/// What a trial import of the file showed.
#[derive(Default)]
pub struct Trial {
    pub cases: usize,
    pub failures: usize,
    pub first_failure: Option<String>,
    /// Each pair of states that a case went through, one after the other. None is its start or its end.
    moves: IndexMap<(Option<String>, Option<String>), usize>,
}

pub fn draft(export: &Path, reading: &Reading) -> anyhow::Result<Draft> {
    let now = chrono::Utc::now();
    let mut plan = Plan::new(export, reading, now)?;
    let mut trial = plan.try_on(export, now)?;
    // A column that only looked like one of these times can be out of order, and is then a plain field.
    while trial.failures > 0
        && (plan.roles.updated_at.take().is_some() || plan.roles.closed_at.take().is_some())
    {
        plan.name_fields();
        trial = plan.try_on(export, now)?;
    }
    if plan.roles.is_event_log() {
        plan.learn_moves(&trial);
    }
    plan.make_closable();
    plan.definition()?;
    Ok(Draft {
        notes: plan.notes(&trial),
        files: vec![
            ("casework.yaml".into(), yaml::CONFIG.into()),
            (
                format!("case-types/{}.yaml", plan.type_name).into(),
                yaml::case_type(&plan),
            ),
            (
                format!("scenarios/{}.yaml", plan.type_name).into(),
                yaml::scenarios(&plan),
            ),
            ("import.yaml".into(), yaml::map(&plan)),
        ],
        type_name: plan.type_name,
    })
}

impl<'a> Plan<'a> {
    fn new(export: &Path, reading: &'a Reading, now: Time) -> anyhow::Result<Self> {
        let stem = export.file_stem().unwrap_or_default().to_string_lossy();
        let type_name = reading
            .type_name
            .clone()
            .unwrap_or_else(|| name_from(&stem, "case").chars().take(24).collect());
        ensure!(is_name(&type_name), "--type: {NAME_RULE}");
        let hints = Hints {
            sheet: reading.sheet.as_deref(),
            encoding: reading.encoding.map(|encoding| encoding.0),
            is_expected: &|_| false,
        };
        let mut source =
            Source::open(File::open(export)?, &hints).map_err(|reason| anyhow!(reason))?;
        let table = Table::measure(&mut source, reading)?;
        let mut plan = Self {
            type_name,
            reading,
            roles: Roles::guess(&table, now),
            table,
            sheet: source.sheet().map(str::to_owned),
            fields: IndexMap::new(),
            states: IndexMap::new(),
        };
        plan.name_fields();
        plan.name_states();
        Ok(plan)
    }

    fn name_fields(&mut self) {
        self.fields.clear();
        for (index, column) in self.table.columns.iter().enumerate() {
            if !self.roles.includes(index) {
                let written = column.name.strip_prefix("data.").unwrap_or(&column.name);
                let name = name_from(written, "field").to_lower_camel_case();
                let name = unused(&name, |name| {
                    self.fields.values().any(|taken| taken == name)
                });
                self.fields.insert(index, name);
            }
        }
    }

    fn name_states(&mut self) {
        let column = self
            .roles
            .activity
            .or(self.roles.state)
            .map(|index| &self.table.columns[index]);
        let mut values: Vec<(String, usize)> = column
            .and_then(|column| column.values.clone())
            .into_iter()
            .flatten()
            .collect();
        values.sort_by_key(|(_, count)| std::cmp::Reverse(*count));
        if column.is_some_and(|column| column.filled < self.table.rows) {
            values.push((String::new(), 0));
        }
        if self.roles.is_event_log() {
            self.states.insert("start".into(), DraftState::default());
        }
        for (value, _) in values {
            let same = self.states.values_mut().find(|state| {
                state
                    .spellings
                    .iter()
                    .any(|other| other.to_lowercase() == value.to_lowercase())
            });
            if let Some(state) = same {
                state.spellings.push(value);
                continue;
            }
            let name = if value.is_empty() {
                "unknown".into()
            } else {
                name_from(&value, "state")
            };
            let name = unused(&name, |name| {
                self.states.contains_key(name) || KEYWORDS.contains(&name)
            });
            let mut words = name.split('_');
            let is_final = words.clone().any(|word| CLOSING_WORDS.contains(&word))
                && !words.any(|word| ["not", "pending"].contains(&word));
            let is_final = is_final && !self.roles.is_event_log();
            self.states.insert(
                name,
                DraftState {
                    spellings: vec![value],
                    is_final,
                    ..DraftState::default()
                },
            );
        }
        // A new case starts in the open state whose name sounds most like a beginning.
        let is_beginning =
            |name: &str| ["start", "new", "open", "received", "submitted", "draft"].contains(&name);
        let open = self.states.iter().positions(|(_, state)| !state.is_final);
        match open.min_by_key(|index| {
            !self
                .states
                .get_index(*index)
                .is_some_and(|(name, _)| is_beginning(name))
        }) {
            Some(index) => self.states.move_index(index, 0),
            None => drop(
                self.states
                    .shift_insert(0, "open".into(), DraftState::default()),
            ),
        }
    }

    /// Each action is allowed from where the log shows it. A state is final if most cases that reach it end there.
    fn learn_moves(&mut self, trial: &Trial) {
        for (name, state) in &mut self.states {
            let entries = trial
                .moves
                .iter()
                .filter(|((_, to), _)| to.as_ref() == Some(name));
            state.entered_from = entries
                .clone()
                .map(|((from, _), _)| from.clone().unwrap_or("start".into()))
                .collect();
            let endings = trial
                .moves
                .get(&(Some(name.clone()), None))
                .copied()
                .unwrap_or(0);
            state.is_final = endings * 2 > entries.map(|(_, count)| count).sum();
        }
    }

    /// Adds a final state that can be entered from any other, unless every state leads to one already.
    fn make_closable(&mut self) {
        let mut closable: HashSet<&String> = HashSet::new();
        let mut next: Vec<&String> = self
            .states
            .iter()
            .filter(|(_, state)| state.is_final)
            .map(|(name, _)| name)
            .collect();
        while let Some(name) = next.pop() {
            let Some(state) = self.states.get(name).filter(|_| closable.insert(name)) else {
                continue;
            };
            if state.entered_from.is_empty() && state.is_final {
                return;
            }
            next.extend(&state.entered_from);
        }
        if closable.len() < self.states.len() {
            let name = unused("closed", |name| self.states.contains_key(name));
            self.states.insert(
                name,
                DraftState {
                    is_final: true,
                    ..DraftState::default()
                },
            );
        }
    }

    fn definition(&self) -> anyhow::Result<Definition> {
        let config = Config::from_file(&YamlFile::new("casework.yaml", yaml::CONFIG))?;
        Ok(Definition::from_file(
            YamlFile::new("the drafted case type", &yaml::case_type(self)),
            &config,
        )?)
    }

    /// Imports the file in memory, as the service would.
    fn try_on(&self, export: &Path, now: Time) -> anyhow::Result<Trial> {
        let case_type = self.definition()?.case_type;
        let map = ImportMap::from_file(YamlFile::new("the drafted map", &yaml::map(self)))?;
        let actor = Arc::new(Actor {
            id: "import".into(),
            tenant: Default::default(),
            roles: Vec::new(),
            claims: Default::default(),
            is_operating: true,
            languages: Vec::new(),
        });
        let mut trial = Trial::default();
        let mut take = |Line { number, row }| {
            trial.cases += 1;
            match row.and_then(|row| {
                rehearse(&row, &case_type, &actor, now)
                    .map(|()| row)
                    .map_err(|refusal| refusal.to_string())
            }) {
                Ok(row) => {
                    let states = row
                        .imported
                        .history
                        .into_iter()
                        .filter_map(|entry| Some(entry.to?.to_string()));
                    let path = [None].into_iter().chain(states.map(Some)).chain([None]);
                    for pair in path.tuple_windows() {
                        *trial.moves.entry(pair).or_default() += 1;
                    }
                }
                Err(reason) => {
                    trial.failures += 1;
                    trial
                        .first_failure
                        .get_or_insert(format!("row {number}: {reason}"));
                }
            }
            Ok(())
        };
        read_file(
            File::open(export)?,
            &map,
            &Options::default(),
            &case_type,
            crate::names::DEFAULT_TENANT,
            &mut take,
        )
        .map_err(|reason| anyhow!(reason))?;
        Ok(trial)
    }
}

/// In `snake_case` and ASCII. `prefix` goes before what does not start with a letter.
fn name_from(text: &str, prefix: &str) -> String {
    let name: String = deunicode::deunicode(text)
        .to_snake_case()
        .chars()
        .take(48)
        .collect();
    let name = if name.starts_with(|c: char| c.is_ascii_alphabetic()) {
        name
    } else {
        format!("{prefix}_{name}")
    };
    name.trim_end_matches('_').into()
}

fn unused(name: &str, is_taken: impl Fn(&str) -> bool) -> String {
    let mut candidate = name.to_owned();
    let mut copy = 1;
    while is_taken(&candidate) {
        copy += 1;
        candidate = format!("{name}_{copy}");
    }
    candidate
}
