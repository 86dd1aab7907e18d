//! Erases the closed cases that match a filter, as for a person who asks for that.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use super::Reason;
use super::each_case::EachCase;
use super::runner::{Halt, Runner};
use crate::case::{Actor, Case, Intervention, Refusal};
use crate::engine::{Engine, Failure};

use crate::queries::{Limit, ListQuery, Sort};
use crate::store::ListFilter;

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Erase {
    /// Every type, if absent.
    #[serde(rename = "type")]
    type_name: Option<String>,
    /// The query of a list, as `{"createdBy": "u-17"}` or `{"data.applicantId": "123"}`.
    #[schema(value_type = Object)]
    filter: BTreeMap<String, Value>,
    /// Changes nothing, and reports what would happen to each case.
    #[serde(default)]
    dry_run: bool,
    reason: Reason,
}

impl Erase {
    pub(super) async fn filter(
        &self,
        engine: &Engine,
        actor: &Arc<Actor>,
    ) -> Result<ListFilter, Failure> {
        if self.filter.keys().all(|name| name == "sort") {
            return Err(Refusal::invalid("/filter", "needs a condition").into());
        }
        let query = ListQuery {
            sort: Sort::OLDEST,
            is_for_repair: true,
            ..ListQuery::of_change(&self.filter)?
        };
        query.filter(engine, actor, self.type_name.as_deref()).await
    }

    pub(super) async fn run(&self, runner: &mut Runner<'_>) -> Result<(), Halt> {
        let outcome = |after: &Case| match (after.runtime.erased, self.dry_run) {
            (false, _) => "waiting",
            (true, true) => "erasable",
            (true, false) => "erased",
        };
        let job = EachCase {
            filter: self.filter(runner.engine, runner.actor).await?,
            command: runner.operate(Intervention::Erase, &self.reason),
            dry_run: self.dry_run,
            // Each erasure purges on a connection of its own.
            at_once: Limit::default(),
            wanted: &|case| !case.runtime.erased,
            outcome: &outcome,
            may_quote_data: false,
        };
        job.run(runner).await
    }
}
