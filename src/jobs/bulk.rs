//! Assigns, or does an action on, each case that matches a filter. Each is a command of the job's creator like any other.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use utoipa::ToSchema;

use super::Reason;
use super::each_case::EachCase;
use super::runner::{Halt, Runner};
use crate::case::{Actor, Assignment, Command, Refusal, Rights, Verb};
use crate::config::suggestion;
use crate::definition::{Action, CaseType, even_if_null};
use crate::engine::{Engine, Failure};
use crate::expr::{Template, footprint};
use crate::names::Role;
use crate::queries::{Limit, ListQuery, Sort};
use crate::store::ListFilter;

/// For an action that asks a gate or ranks a team. More calls at once could fill a peer's bulkhead, which the action
/// would take for an outage, and rankings take turns anyway.
const ASKING_AT_ONCE: usize = 4;
/// Each case's command holds a copy of the input.
const INPUT_BYTES_AT_ONCE: usize = 2 << 20;

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Bulk {
    #[serde(rename = "type")]
    type_name: String,
    /// The query of a list, as `{"assignee": "u-17"}`. Closed cases count only if it names `closed` or a `state`, or for an action.
    #[schema(value_type = Object)]
    filter: BTreeMap<String, Value>,
    reason: Reason,
    /// Changes nothing and asks no gate, and reports what would happen to each case.
    #[serde(default)]
    dry_run: bool,
    /// Someone's id, `me`, `least_busy`, or null for no one.
    #[serde(
        default,
        deserialize_with = "even_if_null",
        skip_serializing_if = "Option::is_none"
    )]
    #[schema(value_type = Option<String>)]
    assignee: Option<Option<String>>,
    /// A role in `access.all`, or null for none.
    #[serde(
        default,
        deserialize_with = "even_if_null",
        skip_serializing_if = "Option::is_none"
    )]
    #[schema(value_type = Option<String>)]
    team: Option<Option<Role>>,
    /// In place of `assignee` and `team`.
    action: Option<String>,
    /// The action's input, the same for every case.
    #[schema(value_type = Option<Object>)]
    input: Option<Map<String, Value>>,
}

impl Bulk {
    /// Refuses what every case would refuse.
    pub(super) async fn plan(
        &self,
        engine: &Engine,
        actor: &Arc<Actor>,
    ) -> Result<(ListFilter, Verb), Failure> {
        let versions = engine.catalog.versions_of(&self.type_name);
        let mut query = ListQuery {
            sort: Sort::OLDEST,
            is_for_staff: true,
            ..ListQuery::of_change(&self.filter)?
        };
        // Only an open case can be assigned, and a colleague's closed ones are many.
        if self.action.is_none() && query.state.is_none() {
            query.closed = query.wants_closed().or(Some(false));
        }
        let filter = query.filter(engine, actor, Some(&self.type_name)).await?;
        let newest = versions.last().ok_or(Failure::NotFound("case type"))?;
        let assignment = Assignment {
            assignee: self.assignee.clone(),
            team: self.team.clone(),
        };
        let assigns = assignment.assignee.is_some() || assignment.team.is_some();
        let (verb, name, is_allowed) = match &self.action {
            Some(name) if !assigns => {
                if self.actions(&versions).next().is_none() {
                    let help = suggestion(name, newest.actions.keys().map(String::as_str));
                    return Err(Refusal::invalid(
                        "/action",
                        format!("is not an action of this type; {help}"),
                    )
                    .into());
                }
                let is_allowed = self
                    .actions(&versions)
                    .any(|action| actor.has_any(&action.roles));
                (Verb::Action(name.clone()), name.as_str(), is_allowed)
            }
            None if assigns && self.input.is_none() => {
                assignment.check(newest)?;
                (
                    Verb::Assign(assignment),
                    "assign",
                    actor.has_any(&newest.access.assign),
                )
            }
            _ => {
                return Err(Refusal::invalid(
                    "",
                    "give either `assignee` or `team`, or an `action` with its `input`",
                )
                .into());
            }
        };
        if !Rights::at_best(&newest.access, actor).is_some_and(|rights| rights.is_staff()) {
            return Err(Refusal::Reserved("staff").into());
        }
        if !is_allowed {
            return Err(Refusal::Forbidden(name.into()).into());
        }
        Ok((filter, verb))
    }

    /// The action, in each version that has it.
    fn actions<'a>(&'a self, versions: &'a [Arc<CaseType>]) -> impl Iterator<Item = &'a Action> {
        versions
            .iter()
            .filter_map(|version| version.actions.get(self.action.as_ref()?))
    }

    pub(super) async fn run(&self, runner: &mut Runner<'_>) -> Result<(), Halt> {
        let (filter, verb) = self.plan(runner.engine, runner.actor).await?;
        let input = Value::Object(self.input.clone().unwrap_or_default());
        let versions = runner.engine.catalog.versions_of(&self.type_name);
        let mut at_once = INPUT_BYTES_AT_ONCE / footprint(&input);
        let asks = |action: &Action| {
            let mut outcomes = action.outcomes().flat_map(|outcomes| &outcomes.0);
            !action.gates.is_empty()
                || outcomes.any(|outcome| matches!(outcome.assign, Some(Template::Object(_))))
        };
        let deals = matches!(&verb, Verb::Assign(assignment) if assignment.is_to_least_busy());
        if !self.dry_run && (deals || self.actions(&versions).any(asks)) {
            at_once = at_once.min(ASKING_AT_ONCE);
        }
        let command = Command {
            reason: Some(self.reason.0.clone()),
            ..Command::new(runner.actor, verb, input, runner.trace)
        };
        let job = EachCase {
            filter,
            command,
            dry_run: self.dry_run,
            at_once: Limit::try_from(at_once.max(1)).unwrap_or(Limit::MOST),
            wanted: &|_| true,
            outcome: &|_| if self.dry_run { "possible" } else { "done" },
            may_quote_data: false,
        };
        job.run(runner).await
    }
}
