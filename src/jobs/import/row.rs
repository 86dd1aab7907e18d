//! Turns the cells of a record into a row: all that a file says about one case.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::columns::{Column, Layout};
use super::source::{Cell, Record};
use super::spelling::find_spelled;
use super::target::Target;
use super::values::Conventions;
use crate::calendar::{Calendar, Time};
use crate::case::{Imported, PastEntry, is_number, is_reference, reference_key};
use crate::definition::CaseType;
use crate::expr::json::{self, plain};
use crate::names::{Role, StateName};

/// A row, or why there is none. A job stores these until it gets to them.
#[derive(Serialize, Deserialize)]
pub struct Line {
    /// Where it starts in the file.
    pub number: u64,
    pub row: Result<Row, String>,
}

#[derive(Serialize, Deserialize)]
pub struct Row {
    pub number: Option<String>,
    pub reference: Option<String>,
    pub created_by: Option<String>,
    pub created_at: Option<Time>,
    pub data: Map<String, Value>,
    pub imported: Imported,
}

/// What one record says, each part read as its type. In an event log, several make one row.
#[derive(Default, Serialize, Deserialize)]
pub struct Parts {
    pub number: Option<String>,
    pub reference: Option<String>,
    pub state: Option<StateName>,
    pub previous_state: Option<StateName>,
    pub created_by: Option<String>,
    pub assignee: Option<String>,
    pub team: Option<Role>,
    pub created_at: Option<Time>,
    pub updated_at: Option<Time>,
    pub closed_at: Option<Time>,
    pub history: Vec<PastEntry>,
    pub performed: BTreeMap<String, BTreeSet<String>>,
    pub data: Map<String, Value>,
    pub at: Option<Time>,
    pub action: Option<String>,
    pub actor: Option<String>,
    pub note: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct WrittenEntry {
    at: String,
    actor: Option<String>,
    action: Option<String>,
    to: Option<String>,
    note: Option<String>,
}

impl Row {
    /// What the store knows its case by.
    pub fn names(&self, case_type: &CaseType) -> impl Iterator<Item = String> + use<> {
        let reference = self
            .reference
            .as_ref()
            .map(|reference| reference_key(&case_type.name, reference));
        self.number.clone().into_iter().chain(reference)
    }

    /// The 12 of `PER-12`, if its number is one that casework could hand out itself.
    pub fn count_in(&self, prefix: &str) -> Option<i64> {
        let digits = self
            .number
            .as_ref()?
            .strip_prefix(prefix)?
            .strip_prefix('-')?;
        // The bound is far below the counter's own end, so that it can go on from there.
        digits.parse().ok().filter(|count| *count < 1 << 60)
    }
}

impl Parts {
    /// `cells` are the record's, as the layout gives them.
    pub fn read(
        record: &Record,
        cells: &[Cow<Cell>],
        layout: &Layout,
        case_type: &CaseType,
    ) -> Result<Self, String> {
        let calendar = layout.calendar;
        if let Some(fault) = &record.fault {
            return Err(fault.clone());
        }
        if let Some(index) = layout
            .unnamed
            .iter()
            .find(|index| *record.cell(**index) != Cell::Empty)
        {
            return Err(format!("its cell {} is under no column's name", index + 1));
        }
        let mut parts = Self::default();
        // The object in `data` comes first, as the columns for single fields are compared with it.
        let (whole, others): (Vec<_>, Vec<_>) = layout
            .columns
            .iter()
            .zip(cells)
            .partition(|(column, _)| column.target == Target::Data);
        for (column, cell) in whole.into_iter().chain(others) {
            parts
                .fill(column, cell, case_type, calendar)
                .map_err(|reason| format!("{}: {reason}", column.name))?;
        }
        let says_what_happened =
            parts.action.is_some() || parts.state.is_some() || parts.note.is_some();
        if !says_what_happened && layout.is_blank(&Target::Action, record) {
            return Err("its event has no action".into());
        }
        Ok(parts)
    }

    fn fill(
        &mut self,
        column: &Column,
        cell: &Cell,
        case_type: &CaseType,
        calendar: &Calendar,
    ) -> Result<(), String> {
        // An export repeats in `data` each value that its own column cannot show exactly. That
        // value counts unless someone has changed the column since.
        if let Target::Field(field) = &column.target
            && self
                .data
                .get(field)
                .is_some_and(|exact| plain(exact) == cell.text())
        {
            return Ok(());
        }
        let Some(value) = column.kind.read(cell, &column.conventions, calendar)? else {
            return Ok(());
        };
        json::check(&value).map_err(|error| error.to_string())?;
        let text = || {
            value
                .as_str()
                .map(str::to_owned)
                .ok_or("it is a list or an object, and not text")
        };
        let time = || column.conventions.time(&text()?, calendar);
        match &column.target {
            Target::Number => self.number = Some(text()?.trim().into()),
            Target::Reference => self.reference = Some(text()?),
            Target::State => self.state = Some(state_named(&text()?, case_type)),
            Target::PreviousState => self.previous_state = Some(state_named(&text()?, case_type)),
            Target::CreatedBy => self.created_by = Some(text()?),
            Target::Assignee => self.assignee = Some(text()?),
            Target::Team => self.team = Some(text()?.into()),
            Target::CreatedAt => self.created_at = Some(time()?),
            Target::UpdatedAt => self.updated_at = Some(time()?),
            Target::ClosedAt => self.closed_at = Some(time()?),
            Target::At => self.at = Some(time()?),
            Target::Action => self.action = Some(action_named(&text()?, case_type)),
            Target::Actor => self.actor = Some(text()?),
            Target::Note => self.note = Some(text()?),
            Target::History => {
                self.history = history(value, &column.conventions, case_type, calendar)?
            }
            Target::Performed => {
                self.performed = serde_json::from_value(value)
                    .map_err(|_| r#"write who did each action, as {"approve": ["ann"]}"#)?;
            }
            Target::Type if value != *case_type.name => {
                return Err("it is of another case type".into());
            }
            Target::Type => {}
            Target::Data => match value {
                Value::Object(fields) => self.data = fields,
                _ => return Err("it is not a JSON object".into()),
            },
            Target::Field(field) => {
                self.data.insert(field.clone(), value);
            }
        }
        Ok(())
    }

    pub fn into_row(self) -> Result<Row, String> {
        if self.number.is_none() && self.reference.is_none() {
            return Err("a row needs a number or a reference, so that running the import again can recognise it".into());
        }
        if !self.number.as_deref().is_none_or(is_number) {
            return Err("its number must have a digit, and only letters, digits, `-`, `_` and `.`; put any other in `reference`".into());
        }
        if !self.reference.as_deref().is_none_or(is_reference) {
            return Err("its reference is too long".into());
        }
        let row = Row {
            number: self.number,
            reference: self.reference,
            created_by: self.created_by,
            created_at: self
                .created_at
                .or(self.history.first().map(|first| first.at))
                .or(self.closed_at)
                .or(self.updated_at),
            data: self.data,
            imported: Imported {
                state: self.state.ok_or("it has no state")?,
                previous_state: self.previous_state,
                assignee: self.assignee,
                team: self.team,
                updated_at: self.updated_at,
                closed_at: self.closed_at,
                history: self.history,
                performed: self.performed,
                created_by: None,
                created_at: None,
                fingerprint: String::new(),
            },
        };
        // A field's name comes from the header, which no other check has seen.
        row.data
            .keys()
            .try_for_each(|name| json::check_text(name))
            .map_err(|error| error.to_string())?;
        Ok(row)
    }
}

fn history(
    entries: Value,
    conventions: &Conventions,
    case_type: &CaseType,
    calendar: &Calendar,
) -> Result<Vec<PastEntry>, String> {
    let entries: Vec<WrittenEntry> = serde_path_to_error::deserialize(entries).map_err(|error| {
        format!("at `{}`, expected a list of objects with `at`, and perhaps `actor`, `action`, `to` and `note`, each as text", error.path())
    })?;
    let past = |entry: WrittenEntry| {
        Ok(PastEntry {
            at: conventions.time(&entry.at, calendar)?,
            actor: entry.actor,
            action: entry.action.map(|action| action_named(&action, case_type)),
            to: entry.to.map(|to| state_named(&to, case_type)),
            note: entry.note,
        })
    };
    entries.into_iter().map(past).collect()
}

/// By its name or its title. What is neither stays as it is written.
pub fn state_named(written: &str, case_type: &CaseType) -> StateName {
    let states = case_type
        .states
        .iter()
        .map(|(name, state)| (name.as_str(), state.title.as_deref()));
    by_name_or_title(written, states).into()
}

fn action_named(written: &str, case_type: &CaseType) -> String {
    let actions = case_type
        .actions
        .iter()
        .map(|(name, action)| (name.as_str(), action.title.as_deref()));
    by_name_or_title(written, actions).into()
}

fn by_name_or_title<'a>(
    written: &'a str,
    declared: impl Iterator<Item = (&'a str, Option<&'a str>)> + Clone,
) -> &'a str {
    let names = declared.clone().map(|(name, _)| (name, name));
    let titles = declared.filter_map(|(name, title)| Some((title?, name)));
    find_spelled(written, names.chain(titles)).unwrap_or(written)
}
