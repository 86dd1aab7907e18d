//! Plays stored cases through a candidate for their type, and tells which would have gone otherwise. It changes nothing.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures_util::{StreamExt, TryStreamExt, stream};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use utoipa::ToSchema;

use super::runner::{Halt, Runner, json_line};
use crate::backtest::{Verdict, compare};
use crate::case::{Actor, Refusal};
use crate::config::YamlFile;
use crate::definition::{CaseType, Definition};
use crate::engine::{Access, Engine, Failure};
use crate::queries::{Limit, ListQuery, Sort, past_of};
use crate::store::{ListFilter, Output};
use crate::view::Visible;

/// Each holds its history in memory.
const CASES_AT_ONCE: usize = 4;

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Backtest {
    /// The text of the candidate's file. It can include no other.
    definition: String,
    /// The query of a list, for only some of the type's cases.
    #[serde(default)]
    #[schema(value_type = Object)]
    filter: BTreeMap<String, Value>,
}

impl Backtest {
    pub(super) async fn plan(
        &self,
        engine: &Engine,
        actor: &Arc<Actor>,
    ) -> Result<(Arc<CaseType>, ListFilter), Failure> {
        let (file, config) = (
            YamlFile::new("definition", &self.definition),
            engine.config.clone(),
        );
        let read = tokio::task::spawn_blocking(move || Definition::from_file(file, &config)).await;
        let invalid = |mistakes: String| Refusal::invalid("/definition", mistakes);
        let candidate = read
            .map_err(|error| invalid(error.to_string()))?
            .map_err(|mistakes| invalid(mistakes.to_string()))?
            .case_type;
        let query = ListQuery {
            sort: Sort::OLDEST,
            is_for_repair: true,
            ..ListQuery::of_job(&self.filter)?
        };
        let filter = query.filter(engine, actor, Some(&candidate.name)).await?;
        Ok((candidate, filter))
    }

    pub(super) async fn run(&self, runner: &mut Runner<'_>) -> Result<(), Halt> {
        let engine = runner.engine;
        let (candidate, filter) = self.plan(engine, runner.actor).await?;
        for outcome in ["same", "differ", "unknown", "refused"] {
            runner.add_to_summary(outcome, 0);
        }
        loop {
            let (cases, next) = runner.next_cases(&filter, Limit::MOST).await?;
            let playing: Vec<_> = cases
                .iter()
                .map(|case| play(engine, case, candidate.clone()))
                .collect();
            let verdicts: Vec<Option<Verdict>> = stream::iter(playing)
                .buffered(CASES_AT_ONCE)
                .try_collect()
                .await?;
            let played = cases
                .iter()
                .zip(&verdicts)
                .filter_map(|(case, verdict)| verdict.as_ref().map(|_| case));
            engine
                .record_access(
                    played.collect::<Vec<_>>(),
                    Access::Played(Some(runner.job.id)),
                )
                .await?;
            let lines = cases
                .iter()
                .zip(verdicts)
                .filter_map(|(case, verdict)| report(runner, case, verdict))
                .flat_map(|line| json_line(&line));
            let report = Output::about(lines.collect(), []);
            if runner.save(cases.len(), report, next).await? {
                return Ok(());
            }
        }
    }
}

/// Nothing if the caller may not read all of the case.
async fn play(
    engine: &Engine,
    case: &Visible,
    candidate: Arc<CaseType>,
) -> Result<Option<Verdict>, Halt> {
    let past = match past_of(engine, case).await {
        Err(Failure::Refused(_)) => return Ok(None),
        past => past?,
    };
    let now = engine.clock.now();
    let playing = tokio::task::spawn_blocking(move || {
        past.map_or_else(
            |unknown| Verdict::Unknown(unknown, None),
            |past| compare(&past, &candidate, now),
        )
    });
    Ok(Some(
        playing
            .await
            .map_err(|error| Halt::Failed(error.to_string()))?,
    ))
}

/// Counts the case, and gives its line of the report unless it is the same.
fn report(runner: &mut Runner<'_>, case: &Visible, verdict: Option<Verdict>) -> Option<Value> {
    let (outcome, details) = match verdict {
        Some(Verdict::Same) => ("same", None),
        Some(Verdict::Differs(ending, parting)) => {
            let count = &mut runner.job.summary["endings"][format!("{} -> {ending}", case.state())];
            *count = json!(count.as_u64().unwrap_or(0) + 1);
            (
                "differ",
                Some(json!({"newState": ending, "parting": parting})),
            )
        }
        Some(Verdict::Unknown(unknown, parting)) => (
            "unknown",
            Some(json!({"reason": unknown.to_string(), "parting": parting})),
        ),
        None => (
            "refused",
            Some(json!({"reason": "you may not read all of its fields and documents"})),
        ),
    };
    runner.count(outcome);
    let mut line = json!({"number": case.number(), "outcome": outcome, "state": case.state()});
    json_patch::merge(&mut line, &details?);
    Some(line)
}
