//! Decides what each column of a file fills, by the map or else by its name.

use std::borrow::Cow;

use indexmap::IndexMap;
use itertools::Itertools;
use serde_json::{Map, Value};

use super::map::{Ignore, ImportMap};
use super::source::{Cell, Record, unnamed};
use super::spelling::{find_spelled, folded};
use super::target::Target;
use super::values::{Conventions, Kind};
use crate::calendar::Calendar;
use crate::config::{Finding, suggestion};
use crate::definition::CaseType;
use crate::expr::{Binding, Template};

/// The columns of an export that only casework can know. They are passed over.
const DERIVED: [&str; 11] = [
    "id",
    "typeVersion",
    "closed",
    "version",
    "needsAttention",
    "steps",
    "deadlines",
    "dueAt",
    "actions",
    "erased",
    "legalHold",
];

/// How to read the records of one file.
pub struct Layout<'a> {
    names: Vec<String>,
    /// Dates are read in its zone.
    pub calendar: &'a Calendar,
    pub columns: Vec<Column<'a>>,
    /// The columns without a name that nothing reads. A row with a value in one is refused.
    pub unnamed: Vec<usize>,
}

/// Where one part of a case comes from.
pub struct Column<'a> {
    /// What an error calls it.
    pub name: String,
    origin: Origin<'a>,
    pub target: Target,
    pub kind: Kind,
    pub conventions: Conventions,
    replacements: Option<&'a IndexMap<String, Value>>,
}

#[derive(Clone, Copy)]
enum Origin<'a> {
    File(usize),
    Computed(&'a Template),
}

impl<'a> Layout<'a> {
    /// Reports all of the map's mistakes at once, and then all unknown columns at once.
    pub fn new(
        names: &[String],
        map: &'a ImportMap,
        case_type: &CaseType,
        calendar: &'a Calendar,
    ) -> Result<Self, String> {
        let mut layout = Self {
            calendar,
            names: names.to_vec(),
            columns: Vec::new(),
            unnamed: Vec::new(),
        };
        let mut findings = Vec::new();
        let mut is_settled = vec![false; names.len()];
        let mut locate = |path: [&str; 2], name: &str| {
            let index = position(names, name);
            match index {
                Some(index) => is_settled[index] = true,
                None => findings.push(
                    Finding::new(path, format!("the file has no column `{name}`"))
                        .help(suggestion(name, names.iter().map(String::as_str))),
                ),
            }
            index
        };
        for (path, name, target) in map.named_columns() {
            if let Some(index) = locate(path, name) {
                layout.add(Origin::File(index), target, map, case_type);
            }
        }
        for (place, name) in map.ignore.names().iter().enumerate() {
            locate(["ignore", &place.to_string()], name);
        }
        map.report(findings)?;
        for (target, template) in &map.set {
            layout.add(Origin::Computed(template), target.clone(), map, case_type);
        }
        let unsettled = is_settled.iter().positions(|is_settled| !is_settled);
        layout.add_by_name(unsettled, map, case_type)?;
        layout.check_complete(map)?;
        Ok(layout)
    }

    fn add(
        &mut self,
        origin: Origin<'a>,
        target: Target,
        map: &'a ImportMap,
        case_type: &CaseType,
    ) {
        self.columns.push(Column {
            name: match origin {
                Origin::File(index) => self.names[index].clone(),
                Origin::Computed(_) => target.to_string(),
            },
            origin,
            kind: target.kind(case_type),
            conventions: Conventions::default(),
            replacements: map.values.get(&target),
            target,
        });
    }

    fn add_by_name(
        &mut self,
        indexes: impl Iterator<Item = usize>,
        map: &'a ImportMap,
        case_type: &CaseType,
    ) -> Result<(), String> {
        let mapped: Vec<Target> = self
            .columns
            .iter()
            .map(|column| column.target.clone())
            .collect();
        let is_export = ["id", "type", "number", "state"]
            .iter()
            .all(|name| self.names.iter().any(|other| other == name));
        let computed_from = map.computed_from();
        let mut unknown = Vec::new();
        for index in indexes {
            let name = self.names[index].clone();
            let own = Target::of_case().find(|target| is_export && target.to_string() == name);
            let target = own.or_else(|| target_by_name(&name, case_type));
            match target.filter(|target| !mapped.contains(target)) {
                _ if is_export && DERIVED.contains(&name.as_str()) => {}
                Some(target) => {
                    if let Some(first) = self.column(&target) {
                        return Err(format!(
                            "the columns `{}` and `{name}` both fill `{target}`; `ignore` one in a map",
                            first.name
                        ));
                    }
                    self.add(Origin::File(index), target, map, case_type);
                }
                None if matches!(map.ignore, Ignore::Rest(_))
                    || computed_from.contains(&name.as_str()) => {}
                None if name == unnamed(index) => self.unnamed.push(index),
                None => unknown.push(name),
            }
        }
        if unknown.is_empty() {
            Ok(())
        } else {
            Err(self.describe_unknown(&unknown, case_type))
        }
    }

    fn describe_unknown(&self, unknown: &[String], case_type: &CaseType) -> String {
        let fields = case_type
            .data
            .schema
            .fields()
            .into_iter()
            .map(|field| (field.to_owned(), Target::Field(field.into())));
        let own = Target::of_case().map(|target| (target.to_string(), target));
        let unfilled: Vec<String> = own
            .chain(fields)
            .filter(|(_, target)| self.column(target).is_none())
            .map(|(name, _)| name)
            .collect();
        let mut described = unknown.iter().map(|name| {
            let help = suggestion(name, unfilled.iter().map(String::as_str));
            if help.starts_with("did you mean") {
                format!("`{name}` ({help})")
            } else {
                format!("`{name}`")
            }
        });
        let subject = if unknown.len() == 1 {
            "this column is"
        } else {
            "these columns are"
        };
        format!(
            "{subject} unknown: {}. Say in a map what each holds, or pass over them with `ignore: rest`",
            described.join(", ")
        )
    }

    fn check_complete(&self, map: &ImportMap) -> Result<(), String> {
        let has = |target| self.column(&target).is_some();
        let mut findings = Vec::new();
        for target in map
            .values
            .keys()
            .filter(|target| self.column(target).is_none())
        {
            let filled: Vec<String> = self
                .columns
                .iter()
                .map(|column| column.target.to_string())
                .collect();
            findings.push(
                Finding::new(
                    ["values", &target.to_string()],
                    format!("no column fills `{target}`"),
                )
                .help(suggestion(
                    &target.to_string(),
                    filled.iter().map(String::as_str),
                )),
            );
        }
        if has(Target::At) && has(Target::History) {
            findings.push(Finding::new(
                ["events"],
                "the events are the history, so no column can be `history` too",
            ));
        }
        map.report(findings)?;
        if !has(Target::State) && !has(Target::Action) {
            return Err("no column holds the `state`; name one in a map, as `columns: {Status: state}`, or `set` it there".into());
        }
        if !has(Target::Number) && !has(Target::Reference) {
            return Err("no column holds a `number` or a `reference`; name one in a map, as `columns: {Permit no: number}`".into());
        }
        Ok(())
    }

    pub fn is_event_log(&self) -> bool {
        self.column(&Target::At).is_some()
    }

    pub fn column(&self, target: &Target) -> Option<&Column<'a>> {
        self.columns.iter().find(|column| column.target == *target)
    }

    /// Whether the file has a column for this, and the record has nothing in it.
    pub fn is_blank(&self, target: &Target, record: &Record) -> bool {
        let origin = self.column(target).map(|column| column.origin);
        matches!(origin, Some(Origin::File(index)) if *record.cell(index) == Cell::Empty)
    }

    /// The cell for each of the `columns`, with the map's `values` put in.
    pub fn cells<'r>(&self, record: &'r Record) -> Vec<Cow<'r, Cell>> {
        let cell_of = |column: &Column| {
            let cell = match column.origin {
                Origin::File(index) => Cow::Borrowed(record.cell(index)),
                Origin::Computed(template) => Cow::Owned(self.compute(template, record)),
            };
            let replacements = column.replacements.into_iter().flatten();
            let replacements = replacements.map(|(written, value)| (written.as_str(), value));
            if column.replacements.is_none() || matches!(*cell, Cell::Unreadable(_)) {
                return cell;
            }
            match find_spelled(&cell.text(), replacements) {
                Some(value) => Cow::Owned(Cell::of_value(value.clone())),
                None => cell,
            }
        };
        self.columns.iter().map(cell_of).collect()
    }

    fn compute(&self, template: &Template, record: &Record) -> Cell {
        let row = || {
            // A cell that cannot be read is left out, so that an expression which needs it fails.
            let cells = self
                .names
                .iter()
                .enumerate()
                .map(|(index, name)| (name, record.cell(index)));
            let readable = cells.filter(|(_, cell)| !matches!(cell, Cell::Unreadable(_)));
            readable
                .map(|(name, cell)| (name.clone(), cell.text().into()))
                .collect::<Map<_, _>>()
        };
        let scope = |variable: &str| match variable {
            "row" => Some(Binding::of(row())),
            "line" => Some(Binding::of(record.line)),
            _ => None,
        };
        match template.render(&scope) {
            Ok(value) => Cell::of_value(value),
            Err(error) => Cell::Unreadable(error.to_string()),
        }
    }
}

/// Whether the map or the case type expects a column of this name.
pub fn is_expected(name: &str, map: &ImportMap, case_type: &CaseType) -> bool {
    let letters = folded(name);
    map.named_columns()
        .iter()
        .any(|(_, named, _)| folded(named) == letters)
        || target_by_name(name, case_type).is_some()
}

fn position(names: &[String], wanted: &str) -> Option<usize> {
    find_spelled(wanted, names.iter().map(String::as_str).zip(0..))
}

/// A column is named by its field or that field's title, in any spelling, with or without `data.`.
fn target_by_name(name: &str, case_type: &CaseType) -> Option<Target> {
    let fields = case_type.data.schema.fields();
    let field_named = |name: &str| {
        let titles = fields
            .iter()
            .filter_map(|field| Some((case_type.data.about(field, "title")?.as_str()?, *field)));
        let field = find_spelled(name, fields.iter().map(|field| (*field, *field)))
            .or_else(|| find_spelled(name, titles));
        field.map(|field| Target::Field(field.into()))
    };
    if let Some((start, field)) = name.split_at_checked("data.".len())
        && start.eq_ignore_ascii_case("data.")
    {
        return field_named(field).or(Some(Target::Field(field.into())));
    }
    let letters = folded(name);
    match Target::of_case().find(|target| folded(&target.to_string()) == letters) {
        // These are common names for a field, and a column seldom means casework's own.
        Some(Target::Type | Target::ClosedAt | Target::Performed | Target::PreviousState)
            if field_named(name).is_some() =>
        {
            field_named(name)
        }
        Some(Target::Type) if name != "type" => None,
        Some(own) => Some(own),
        None => field_named(name),
    }
}
