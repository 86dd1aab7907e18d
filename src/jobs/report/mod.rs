//! The job that reports on a type's volumes, times and deadlines.
//!
//! It reads each case's moves from the history, so it needs no counters that every commit would have to keep.
//! `periods` divides the time, `tally` adds the cases up, and `rows` writes the figures.

mod periods;
mod rows;
mod tally;

use std::collections::{BTreeMap, HashMap};
use std::mem::take;
use std::sync::Arc;

use futures_util::future::try_join_all;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use utoipa::ToSchema;

use super::export::{BYTE_ORDER_MARK, table};
use super::runner::{Halt, Runner};
use crate::calendar::Time;
use crate::case::{Actor, CaseId, DeadlineClock, Refusal, Rights};
use crate::definition::CaseType;
use crate::engine::{Engine, Failure};
use crate::expr::json::to_text;
use crate::queries::{ListQuery, Sort};
use crate::store::{
    CHUNK_BYTES, Grouping, ListFilter, Output, Position, ReportQuery, ReportedCase, SortKey,
    StoreError,
};
use crate::view::Mask;
use periods::{Every, Periods};
use tally::{Group, Move, Story, Tally};

/// Groups times periods. It bounds the memory that a report takes.
const MAX_ROWS: usize = 25_000;
const CASES_IN_A_STATEMENT: usize = 1000;
const STATEMENTS_AT_ONCE: usize = 2;

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Report {
    #[serde(rename = "type")]
    type_name: String,
    /// A time, or a date for its start in the type's zone. When the first case was opened, by default.
    from: Option<String>,
    /// The same, and no longer part of the report. Now, by default and at the latest.
    until: Option<String>,
    /// One period for the whole time, by default.
    #[schema(inline)]
    every: Option<Every>,
    /// `assignee`, `team`, or a field in the type's `search`. A case counts for the value that it has now.
    by: Option<String>,
    /// The query of a list.
    #[serde(default)]
    #[schema(value_type = Object)]
    filter: BTreeMap<String, Value>,
    #[serde(default)]
    #[schema(inline)]
    format: Format,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize, ToSchema, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
enum Format {
    #[default]
    Json,
    Csv,
}

pub(super) struct Plan {
    newest: Arc<CaseType>,
    rights: Rights,
    filter: ListFilter,
    grouping: Grouping,
    from: Option<Time>,
    until: Time,
}

impl Report {
    pub(super) fn file_name(&self) -> String {
        format!("{}-report.{}", self.type_name, self.format)
    }

    pub(super) async fn plan(&self, engine: &Engine, actor: &Arc<Actor>) -> Result<Plan, Failure> {
        let unknown = || Failure::NotFound("case type");
        let newest = engine.catalog.newest(&self.type_name).ok_or_else(unknown)?;
        let rights = Rights::at_best(&newest.access, actor).ok_or_else(unknown)?;
        let grouping = match self.by.as_deref() {
            None => Grouping::None,
            Some("assignee" | "team") if !rights.is_staff() => {
                return Err(Refusal::invalid("/by", "is for staff").into());
            }
            Some("assignee") => Grouping::Assignee,
            Some("team") => Grouping::Team,
            Some(field) => Grouping::Field(field.strip_prefix("data.").unwrap_or(field).into()),
        };
        // To group by a field takes the same right as to sort by it. Staff get no cases that they see only as their own.
        let key = match &grouping {
            Grouping::Field(field) => SortKey::Data(field.clone()),
            _ => SortKey::Created,
        };
        let query = ListQuery {
            sort: Sort {
                key,
                descending: false,
            },
            is_for_staff: rights.is_staff(),
            ..ListQuery::of_job(&self.filter)?
        };
        let mut filter = query.filter(engine, actor, Some(&self.type_name)).await?;
        filter.sort = SortKey::Created;

        let time = |pointer: &str, text: &Option<String>| {
            let read = |text| {
                newest.calendar(&actor.tenant).read(text).ok_or_else(|| {
                    Refusal::invalid(pointer, "is not a date or a time, such as 2027-03-01")
                })
            };
            text.as_deref().map(read).transpose()
        };
        let now = engine.clock.now();
        let (from, until) = (
            time("/from", &self.from)?,
            time("/until", &self.until)?.unwrap_or(now).min(now),
        );
        if from.is_some_and(|from| from >= until) {
            return Err(
                Refusal::invalid("/from", "must be before `until`, and in the past").into(),
            );
        }
        filter.created_before = Some(
            filter
                .created_before
                .map_or(until, |before| before.min(until)),
        );
        Ok(Plan {
            newest,
            rights,
            filter,
            grouping,
            from,
            until,
        })
    }

    /// The figures are added up in memory, so after a takeover it starts again.
    pub(super) async fn run(&self, runner: &mut Runner<'_>) -> Result<(), Halt> {
        let plan = self.plan(runner.engine, runner.actor).await?;
        runner.start_over().await?;
        let mut tally = self.count(runner, &plan).await?;
        tally.sort_times();
        let mut people = HashMap::new();
        if plan.grouping == Grouping::Assignee {
            let ids = tally
                .groups
                .keys()
                .filter_map(Option::as_deref)
                .collect_vec();
            people = runner.engine.people.names(&runner.actor.tenant, &ids).await;
        }
        // A field's value can be personal, so erasure must be able to find the report.
        let is_by_field = matches!(plan.grouping, Grouping::Field(_));
        let examples = tally
            .groups
            .iter()
            .filter(|(value, _)| is_by_field && value.is_some());
        let mut examples = examples
            .filter_map(|(_, group)| group.example)
            .collect_vec();
        let mut bytes = match self.format {
            Format::Json => {
                let head = json!({"type": self.type_name, "by": self.by, "zone": plan.newest.calendar(&runner.actor.tenant).zone_name()}).to_string();
                format!("{},\"rows\":[", head.strip_suffix('}').unwrap_or_default()).into_bytes()
            }
            Format::Csv => table(BYTE_ORDER_MARK, [rows::COLUMNS.map(String::from).to_vec()])?,
        };
        for (index, row) in tally.rows(&people).enumerate() {
            match self.format {
                Format::Json => bytes.extend(
                    format!("{}\n{}", if index == 0 { "" } else { "," }, to_text(&row)).bytes(),
                ),
                Format::Csv => bytes.extend(table("", row.lines())?),
            }
            if bytes.len() as u64 >= CHUNK_BYTES {
                runner
                    .save_part(0, Output::about(take(&mut bytes), take(&mut examples)))
                    .await?;
            }
        }
        if let Format::Json = self.format {
            bytes.extend(b"\n]}\n");
        }
        runner
            .save(0, Output::about(bytes, examples), None::<()>)
            .await?;
        Ok(())
    }

    async fn count(&self, runner: &mut Runner<'_>, plan: &Plan) -> Result<Tally, Halt> {
        let engine = runner.engine;
        runner.job.total = engine.session().count(&plan.filter).await.ok();
        if !engine.is_indexed(&plan.filter.types_searched()).await? {
            runner.job.summary["partial"] = true.into();
        }
        let mut page = next_page(engine, plan, None).await?;
        let from = plan
            .from
            .or(page.first().map(|first| first.created_at()))
            .unwrap_or(plan.until);
        let calendar = plan.newest.calendar(&plan.filter.tenant);
        let mut tally = Tally::new(
            calendar.clone(),
            Periods::new(calendar, from, plan.until, self.every),
        );
        if plan.grouping == Grouping::None {
            tally.groups.insert(None, Group::new(&tally.periods));
        }
        let versions = engine.catalog.versions_of(&self.type_name);
        let query = ReportQuery {
            since: from,
            grouping: plan.grouping.clone(),
            has_deadlines: versions.iter().any(|version| !version.deadlines.is_empty()),
        };
        while let Some(last) = page.last().cloned() {
            let ids = page.iter().map(|position| position.id()).collect_vec();
            let reads = ids
                .chunks(CASES_IN_A_STATEMENT)
                .map(|ids| read(engine, ids, &query))
                .collect_vec();
            let (cases, following) =
                tokio::try_join!(try_join_all(reads), next_page(engine, plan, Some(&last)))?;
            for case in cases.iter().flatten() {
                add(
                    &mut tally,
                    case,
                    &versions,
                    Mask::new(&plan.newest, &plan.rights),
                )?;
                if tally.groups.len() * tally.periods.count() > MAX_ROWS {
                    return Err(Halt::Failed(format!(
                        "it would have more than {MAX_ROWS} rows; take a shorter time, longer periods, or a `by` with fewer values"
                    )));
                }
            }
            runner.save_part(ids.len(), Output::default()).await?;
            page = following;
        }
        Ok(tally)
    }
}

async fn next_page(
    engine: &Engine,
    plan: &Plan,
    after: Option<&Position>,
) -> Result<Vec<Position>, StoreError> {
    engine
        .session()
        .positions(
            &plan.filter,
            after,
            STATEMENTS_AT_ONCE * CASES_IN_A_STATEMENT,
        )
        .await
}

async fn read(
    engine: &Engine,
    ids: &[CaseId],
    query: &ReportQuery,
) -> Result<Vec<ReportedCase>, StoreError> {
    engine.session().reported_cases(ids, query).await
}

fn add(
    tally: &mut Tally,
    case: &ReportedCase,
    versions: &[Arc<CaseType>],
    mask: Mask,
) -> Result<(), Halt> {
    // A migrated case has been in states that only an earlier version has.
    let is_final = |name: &str| {
        let mut until_own = versions
            .iter()
            .rev()
            .filter(|version| version.version <= case.type_version);
        until_own
            .find_map(|version| version.states.get(name))
            .is_some_and(|state| state.is_final)
    };
    let mut moves = case
        .moves()
        .map(|(state, at)| Move {
            state: mask.state(state),
            is_final: is_final(state),
            at,
        })
        .collect_vec();
    if !mask.is_staff_view() {
        moves.dedup_by_key(|each| each.state);
    }
    let clocks: BTreeMap<String, DeadlineClock> =
        serde_json::from_str(case.clocks.as_deref().unwrap_or("{}")).map_err(|_| {
            Halt::Failed(
                "the deadlines of a case cannot be read; `casework verify` says which".into(),
            )
        })?;
    let deadlines = clocks.iter().flat_map(|(name, clock)| {
        clock
            .endings()
            .map(|(status, at)| (name.as_str(), status, at))
    });
    tally.add(&Story {
        id: CaseId(case.id),
        group: case.group.as_deref(),
        created_at: case.created_at,
        moves,
        deadlines: deadlines.collect(),
    });
    Ok(())
}
