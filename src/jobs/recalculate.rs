//! Applies this instance's calendars to the deadlines and timeouts that are running.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::Reason;
use super::each_case::EachCase;
use super::runner::{Halt, Runner};
use crate::case::{Actor, Case, Decision, Input, Intervention, Verdicts, decide};
use crate::engine::{Engine, Failure};
use crate::queries::{Limit, ListQuery, Sort};
use crate::store::ListFilter;

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Recalculate {
    /// Every type, if absent.
    #[serde(rename = "type")]
    type_name: Option<String>,
    /// Changes nothing, and reports which dates would move.
    #[serde(default)]
    dry_run: bool,
    reason: Reason,
}

impl Recalculate {
    pub(super) async fn filter(
        &self,
        engine: &Engine,
        actor: &Arc<Actor>,
    ) -> Result<ListFilter, Failure> {
        let query = ListQuery {
            sort: Sort::OLDEST,
            closed: Some(false),
            ..ListQuery::default()
        };
        query.filter(engine, actor, self.type_name.as_deref()).await
    }

    pub(super) async fn run(&self, runner: &mut Runner<'_>) -> Result<(), Halt> {
        let engine = runner.engine;
        let command = runner.operate(Intervention::Recalculate, &self.reason);
        let input = Input::Command(command.clone());
        let has_date_that_moves = |case: &Case| {
            let case_type = engine.catalog.version(&case.type_name, case.type_version);
            case_type.is_some_and(|case_type| {
                matches!(
                    decide(
                        &case_type,
                        case,
                        &input,
                        &Verdicts::default(),
                        engine.clock.now()
                    ),
                    Decision::Commit(_)
                )
            })
        };
        let job = EachCase {
            filter: self.filter(engine, runner.actor).await?,
            command,
            dry_run: self.dry_run,
            at_once: Limit::MOST,
            wanted: &has_date_that_moves,
            outcome: &|_| {
                if self.dry_run {
                    "recalculable"
                } else {
                    "recalculated"
                }
            },
            may_quote_data: true,
        };
        job.run(runner).await
    }
}
