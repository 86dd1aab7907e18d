//! The job that writes a list as CSV or JSON Lines, which an import reads back to the same values, or as an event log.

use std::collections::BTreeMap;
use std::sync::Arc;

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use utoipa::ToSchema;

use super::event_log;
use super::import::source::Cell;
use super::import::values::{Convention, Conventions, Kind};
use super::import::{DecimalSign, guarded};
use super::runner::{Halt, Runner};
use crate::calendar::Time;
use crate::case::{Actor, Rights};

use crate::engine::{Access, Engine, Failure};
use crate::expr::json::{plain, to_text};
use crate::queries::{Limit, ListQuery};
use crate::store::{ListFilter, Output};
use crate::view::{Mask, Visible};

const COLUMNS: [&str; 11] = [
    "number",
    "reference",
    "type",
    "state",
    "closed",
    "assignee",
    "createdBy",
    "createdAt",
    "updatedAt",
    "dueAt",
    "id",
];

/// What an import needs beside the values, to go on with a case.
const LAST_COLUMNS: [&str; 4] = ["closedAt", "previousState", "performed", "team"];

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Export {
    /// Every type, if absent.
    #[serde(rename = "type")]
    type_name: Option<String>,
    #[serde(default)]
    #[schema(inline)]
    format: Format,
    /// The query of the list, as `{"state": "open", "data.region": "north"}`.
    #[serde(default)]
    #[schema(value_type = Object)]
    filter: BTreeMap<String, Value>,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize, ToSchema, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
enum Format {
    #[default]
    Csv,
    Jsonl,
    /// An event log for process mining.
    #[strum(serialize = "events.csv")]
    Events,
}

impl Export {
    pub(super) fn file_name(&self) -> String {
        format!(
            "{}.{}",
            self.type_name.as_deref().unwrap_or("cases"),
            self.format
        )
    }

    pub(super) async fn filter(
        &self,
        engine: &Engine,
        actor: &Arc<Actor>,
    ) -> Result<ListFilter, Failure> {
        ListQuery::of_job(&self.filter)?
            .filter(engine, actor, self.type_name.as_deref())
            .await
    }

    pub(super) async fn run(&self, runner: &mut Runner<'_>) -> Result<(), Halt> {
        let filter = self.filter(runner.engine, runner.actor).await?;
        let fields = self.fields(runner.engine, runner.actor);
        loop {
            // A case has many events, so fewer cases make a page of those.
            let limit = if self.format == Format::Events {
                Limit::default()
            } else {
                Limit::MOST
            };
            let (cases, next) = runner.next_cases(&filter, limit).await?;
            runner
                .engine
                .record_access(&cases, Access::Exported(runner.job.id))
                .await?;
            let now = runner.engine.clock.now();
            let is_first = runner.job.chunks == 0;
            let bytes = match self.format {
                Format::Jsonl => cases
                    .iter()
                    .flat_map(|case| (to_text(&case.exported(now)) + "\n").into_bytes())
                    .collect(),
                Format::Csv => {
                    let header = is_first.then(|| header(&fields));
                    // Without the byte order mark, Excel does not read UTF-8.
                    let start = if is_first { BYTE_ORDER_MARK } else { "" };
                    table(
                        start,
                        header
                            .into_iter()
                            .chain(cases.iter().map(|case| record(case, &fields, now))),
                    )?
                }
                Format::Events => {
                    let mut rows = Vec::from_iter(is_first.then(|| event_log::header(&fields)));
                    for case in &cases {
                        rows.extend(event_log::rows(runner.engine, case, &fields).await?);
                    }
                    table("", rows)?
                }
            };
            if runner
                .save(
                    cases.len(),
                    Output::about(bytes, cases.iter().filter_map(Visible::erasable_id)),
                    next,
                )
                .await?
            {
                return Ok(());
            }
        }
    }

    /// The declared data fields that the caller can see in some case. An event log has only those in `search`.
    fn fields(&self, engine: &Engine, actor: &Arc<Actor>) -> Vec<String> {
        let versions = engine.catalog.every_version(self.type_name.as_deref());
        let shown = versions.iter().flat_map(|version| {
            let rights = Rights::at_best(&version.access, actor);
            let fields = version.data.schema.fields().into_iter().filter(|field| {
                self.format != Format::Events
                    || version.search.iter().any(|searched| searched == field)
            });
            fields.filter(move |field| {
                rights
                    .as_ref()
                    .is_some_and(|rights| Mask::new(version, rights).shows_field(field))
            })
        });
        shown.unique().map(str::to_owned).collect()
    }
}

pub(super) const BYTE_ORDER_MARK: &str = "\u{feff}";

/// The rows as CSV, after `start`.
pub(super) fn table(
    start: &str,
    rows: impl IntoIterator<Item = Vec<String>>,
) -> Result<Vec<u8>, Halt> {
    let mut writer = csv::WriterBuilder::new()
        .terminator(csv::Terminator::CRLF)
        .from_writer(Vec::from(start));
    for row in rows {
        writer
            .write_record(row)
            .map_err(|error| Halt::Failed(error.to_string()))?;
    }
    writer
        .into_inner()
        .map_err(|error| Halt::Failed(error.to_string()))
}

fn header(fields: &[String]) -> Vec<String> {
    let mut header = Vec::from(COLUMNS.map(String::from));
    header.extend(fields.iter().map(|field| format!("data.{field}")));
    header.push("data".into());
    header.extend(LAST_COLUMNS.map(String::from));
    header
}

/// The column `data` holds the fields that no schema declares. It also repeats each value that its
/// own column cannot show exactly, such as null, or the number 5 in a field that could be text.
fn record(case: &Visible, fields: &[String], now: Time) -> Vec<String> {
    let mut view = json!(case.exported(now));
    let mut data = view["data"]
        .as_object_mut()
        .map(std::mem::take)
        .unwrap_or_default();
    let mut cells = Vec::from(COLUMNS.map(|column| cell(&view[column])));
    for field in fields {
        let value = data.get(field);
        cells.push(value.map(cell).unwrap_or_default());
        if value.is_some_and(|value| reads_back(value, field, case)) {
            data.shift_remove(field);
        }
    }
    cells.push(if data.is_empty() {
        String::new()
    } else {
        to_text(&data)
    });
    cells.extend(LAST_COLUMNS.map(|column| cell(&view[column])));
    cells
}

/// Whether an import makes the same value of its text.
fn reads_back(value: &Value, field: &str, case: &Visible) -> bool {
    let case_type = &case.case_type;
    let mut conventions = Conventions::default();
    conventions.decimal = Convention::Known(DecimalSign::Point);
    let kind = Kind::of_field(&case_type.data, field);
    let read = kind.read(
        &Cell::of_text(&plain(value)),
        &conventions,
        case_type.calendar(case.tenant()),
    );
    read.is_ok_and(|read| read.as_ref() == Some(value))
}

pub(super) fn cell(value: &Value) -> String {
    match value {
        Value::String(text) => guarded(text),
        other => plain(other),
    }
}
