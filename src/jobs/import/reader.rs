//! Reads a whole file into rows, in two passes. The first learns how each column writes its numbers
//! and dates, and which rows share a name. The second reads each record by what the first learnt.

use std::borrow::Cow;
use std::fs::File;

use super::DecimalSign;
use super::Options;
use super::columns::{Layout, is_expected};
use super::duplicates::{Key, Names};
use super::event_log::EventLog;
use super::map::ImportMap;
use super::row::{Line, Parts};
use super::source::{Cell, Hints, Source};
use super::target::Target;
use super::values::Convention;
use crate::definition::CaseType;

/// Each row takes up to 32 bytes of memory while the file is read.
const MAX_ROWS: u64 = 2_000_000;

/// Gives `take` a line for each case. An error is a mistake that spoils the whole file, such as in its header.
pub fn read_file(
    file: File,
    map: &ImportMap,
    options: &Options,
    case_type: &CaseType,
    tenant: &str,
    take: &mut dyn FnMut(Line) -> Result<(), String>,
) -> Result<(), String> {
    map.report(map.findings(case_type))?;
    let hints = Hints {
        sheet: map.sheet.as_deref(),
        encoding: map.encoding.map(|encoding| encoding.0),
        is_expected: &|name| is_expected(name, map, case_type),
    };
    let mut source = Source::open(file, &hints)?;
    let mut layout = Layout::new(&source.columns, map, case_type, case_type.calendar(tenant))?;
    let names = survey(&mut source, &mut layout)?;
    settle_conventions(&mut layout, &source, map, options);
    if map.events.is_some() {
        read_events(&mut source, &layout, case_type, take)
    } else {
        read_cases(&mut source, &layout, names, case_type, take)
    }
}

fn survey(source: &mut Source, layout: &mut Layout) -> Result<Names, String> {
    let is_event_log = layout.is_event_log();
    let mut names = Names::default();
    let mut count = 0;
    for record in source.records()? {
        let record = record?;
        count += 1;
        if count > MAX_ROWS {
            return Err(format!("it has more than {MAX_ROWS} rows; split it"));
        }
        let cells = layout.cells(&record);
        if !is_event_log {
            for key in keys(layout, &cells) {
                names.add(key, record.line);
            }
        }
        // The cells of a faulty record may be under the wrong columns.
        if record.fault.is_none() {
            for (column, cell) in layout.columns.iter_mut().zip(&cells) {
                column.conventions.observe(&column.kind, cell);
            }
        }
    }
    if count == 0 {
        Err("the file has no rows".into())
    } else {
        Ok(names)
    }
}

/// What the caller says overrides what a column shows.
fn settle_conventions(layout: &mut Layout, source: &Source, map: &ImportMap, options: &Options) {
    let shows_no_comma = layout.columns.iter().all(|column| {
        matches!(
            column.conventions.decimal,
            Convention::Unknown | Convention::Known(DecimalSign::Point)
        )
    });
    for column in &mut layout.columns {
        let conventions = &mut column.conventions;
        if let Some(order) = options.dates.or(map.dates) {
            conventions.dates = Convention::Known(order);
        }
        if let Some(sign) = options.decimal.or(map.decimal) {
            conventions.decimal = Convention::Known(sign);
        } else if shows_no_comma && source.suggests_decimal_point() {
            conventions.decimal = Convention::Known(DecimalSign::Point);
        }
    }
}

fn read_cases(
    source: &mut Source,
    layout: &Layout,
    names: Names,
    case_type: &CaseType,
    take: &mut dyn FnMut(Line) -> Result<(), String>,
) -> Result<(), String> {
    let shared = names.shared();
    for record in source.records()? {
        let record = record?;
        let other = u32::try_from(record.line)
            .ok()
            .and_then(|line| shared.get(&line));
        let row = match other {
            Some(other) => Err(format!(
                "row {other} has the same number or reference; if each row is an event of its case, say so with `events` in a map"
            )),
            None => Parts::read(&record, &layout.cells(&record), layout, case_type)
                .and_then(Parts::into_row),
        };
        take(Line {
            number: record.line,
            row,
        })?;
    }
    Ok(())
}

fn read_events(
    source: &mut Source,
    layout: &Layout,
    case_type: &CaseType,
    take: &mut dyn FnMut(Line) -> Result<(), String>,
) -> Result<(), String> {
    let no_room = |error| format!("the events cannot be sorted in a temporary file: {error}");
    let mut log = EventLog::new().map_err(no_room)?;
    for record in source.records()? {
        let record = record?;
        let cells = layout.cells(&record);
        let parts = Parts::read(&record, &cells, layout, case_type);
        match keys(layout, &cells).first() {
            Some(case) => log.add(*case, &(record.line, parts)).map_err(no_room)?,
            None => {
                let reason = parts.err().unwrap_or("its event names no case".into());
                take(Line {
                    number: record.line,
                    row: Err(reason),
                })?;
            }
        }
    }
    log.finish(case_type, take)
}

/// The record's number and its reference, as far as it has them.
fn keys(layout: &Layout, cells: &[Cow<Cell>]) -> Vec<Key> {
    let mut keys = Vec::new();
    for target in [Target::Number, Target::Reference] {
        let cell = layout
            .columns
            .iter()
            .zip(cells)
            .find(|(column, _)| column.target == target);
        let name = cell.map(|(_, cell)| cell.text()).unwrap_or_default();
        if !name.is_empty() {
            keys.push(match target {
                // An event log gathers numbers that differ only in letter case, and then refuses them.
                Target::Number if layout.is_event_log() => {
                    Key::new(&target, &name.trim().to_lowercase())
                }
                Target::Number => Key::new(&target, name.trim()),
                _ => Key::new(&target, &name),
            });
        }
    }
    keys
}
