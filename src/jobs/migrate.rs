//! Moves the cases of older versions to the version in this instance's files.

use std::collections::BTreeMap;
use std::sync::Arc;

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use super::Reason;
use super::each_case::EachCase;
use super::runner::{Halt, Runner};
use crate::case::{Actor, Case, Intervention, Migration, Refusal, Rights};
use crate::config::suggestion;
use crate::definition::CaseType;
use crate::engine::{Engine, Failure};
use crate::expr::Template;
use crate::expr::json::pointer_to;
use crate::names::StateName;
use crate::queries::{Limit, ListQuery, Sort};
use crate::store::ListFilter;
use crate::view::Mask;

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Migrate {
    #[serde(rename = "type")]
    type_name: String,
    /// Every older version, if absent.
    from: Option<i32>,
    to: i32,
    /// The query of a list, for only some of the cases.
    #[serde(default)]
    #[schema(value_type = Object)]
    filter: BTreeMap<String, Value>,
    /// Old name to new, for the states that are renamed or gone.
    #[serde(default)]
    states: BTreeMap<String, String>,
    /// A patch for the data, as an outcome's `set`.
    #[schema(value_type = Option<Object>)]
    set: Option<Value>,
    /// Closed cases too, as before reopening some.
    #[serde(default)]
    include_closed: bool,
    /// Changes nothing, and reports what would happen to each case.
    #[serde(default)]
    dry_run: bool,
    reason: Reason,
}

impl Migrate {
    pub(super) async fn plan(
        &self,
        engine: &Engine,
        actor: &Arc<Actor>,
    ) -> Result<Migration, Failure> {
        let target = engine
            .catalog
            .version(&self.type_name, self.to)
            .ok_or(Failure::NotFound("version of a case type"))?;
        let versions = engine.catalog.versions_of(&self.type_name);
        let newest = versions.last().map_or(self.to, |newest| newest.version);
        match self.from {
            Some(from) if from >= self.to => {
                return Err(Refusal::invalid(
                    "/to",
                    "must be higher than `from`: a case cannot go back to an earlier version",
                )
                .into());
            }
            None if self.to < newest => {
                let detail = format!(
                    "is lower than the newest version, {newest}, and a case cannot go back; to move older cases up to it, name their version in `from`"
                );
                return Err(Refusal::invalid("/to", detail).into());
            }
            _ => {}
        }
        self.list(engine, actor).await?;
        let older = || {
            versions
                .iter()
                .filter(|each| each.version < self.to)
                .flat_map(|each| each.states.keys().map(StateName::as_str))
                .unique()
        };
        for (old, new) in &self.states {
            let unknown = |name, help| {
                Refusal::invalid("/states", format!("there is no state `{name}`; {help}"))
            };
            if !older().contains(old.as_str()) {
                return Err(unknown(old, suggestion(old, older())).into());
            }
            if !target.states.contains_key(new.as_str()) {
                return Err(unknown(
                    new,
                    suggestion(new, target.states.keys().map(StateName::as_str)),
                )
                .into());
            }
        }
        let patch = self
            .set
            .clone()
            .map(Template::try_from)
            .transpose()
            .map_err(|mistake| Refusal::invalid("/set", mistake))?;
        if let Some(patch) = &patch {
            check_unrestricted(&target, actor, patch)?;
        }
        Ok(Migration {
            target,
            states: self.states.clone(),
            patch: patch.map(Arc::new),
        })
    }

    pub(super) async fn run(&self, runner: &mut Runner<'_>) -> Result<(), Halt> {
        let engine = runner.engine;
        engine.catalog.refresh().await?;
        let command = runner.operate(
            Intervention::Migrate(self.plan(engine, runner.actor).await?),
            &self.reason,
        );
        let job = EachCase {
            filter: self.list(engine, runner.actor).await?,
            command,
            dry_run: self.dry_run,
            at_once: Limit::MOST,
            wanted: &|case| self.is_due(case),
            outcome: &|_| {
                if self.dry_run {
                    "migratable"
                } else {
                    "migrated"
                }
            },
            may_quote_data: true,
        };
        job.run(runner).await
    }

    async fn list(&self, engine: &Engine, actor: &Arc<Actor>) -> Result<ListFilter, Failure> {
        let mut query = ListQuery {
            sort: Sort::OLDEST,
            is_for_repair: true,
            ..ListQuery::of_change(&self.filter)?
        };
        if !self.include_closed {
            query.closed = query.wants_closed().or(Some(false));
        }
        query.filter(engine, actor, Some(&self.type_name)).await
    }

    fn is_due(&self, case: &Case) -> bool {
        case.type_version < self.to
            && self.from.is_none_or(|from| from == case.type_version)
            && !case.runtime.erased
    }
}

/// A `set` could copy a restricted value to where the operator reads it, or tell it by the cases on which it fails.
fn check_unrestricted(
    target: &CaseType,
    actor: &Arc<Actor>,
    patch: &Template,
) -> Result<(), Refusal> {
    let rights = Rights::at_least(&target.access, actor);
    let mask = Mask::or_public(target, rights.as_ref());
    for (written, value) in patch.leaves() {
        let reads = target.reads_of(&value.expressions(), None);
        if !mask.can_repair(&pointer_to(&written))
            || !reads.iter().all(|read| mask.passes_restrictions_on(read))
        {
            return Err(Refusal::invalid(
                &format!("/set{}", pointer_to(&written)),
                "reads or writes a field with `x-read`, so it needs one of that field's roles beside `operator`",
            ));
        }
    }
    Ok(())
}
