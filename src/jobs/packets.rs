//! Answers a person's request for their data: one zip with the file of each case that matches a filter, as they see it.

use std::collections::BTreeMap;
use std::sync::Arc;

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use utoipa::ToSchema;

use super::entries::for_each_entry;
use super::packet::{Packet, file_name};
use super::runner::{Halt, Runner};
use crate::case::{Actor, Refusal, Rights};
use crate::config::suggestion;
use crate::engine::{Access, Engine, Failure};
use crate::names::Role;
use crate::queries::{Limit, ListQuery, page_of};
use crate::store::{EntryKind, ListFilter};
use crate::view::Visible;

/// The zip is made in one go, and so keeps its worker until it is done.
const MAX_CASES: i64 = 1000;

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Packets {
    /// Every type, if absent.
    #[serde(rename = "type")]
    type_name: Option<String>,
    /// The query of a list, as `{"createdBy": "u-17"}` or `{"data.applicantId": "123"}`.
    #[serde(default)]
    #[schema(value_type = Object)]
    filter: BTreeMap<String, Value>,
    /// Whose view of the cases is packed. The caller's own, if absent.
    #[serde(rename = "as")]
    person: Option<Person>,
}

/// Someone as their token would describe them.
#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Person {
    id: String,
    #[schema(value_type = Vec<String>)]
    roles: Vec<Role>,
    /// Those that a grant's `where` reads.
    #[serde(default)]
    #[schema(value_type = Object)]
    claims: Map<String, Value>,
}

impl Packets {
    pub(super) async fn filter(
        &self,
        engine: &Engine,
        actor: &Arc<Actor>,
    ) -> Result<ListFilter, Failure> {
        // Whether someone else sees a case would tell an `own` caller of its tasks.
        let query = ListQuery {
            is_for_staff: self.person.is_some(),
            ..ListQuery::of_job(&self.filter)?
        };
        let filter = query
            .filter(engine, actor, self.type_name.as_deref())
            .await?;
        let Some(person) = &self.person else {
            return Ok(filter);
        };
        let types = engine.catalog.every_version(self.type_name.as_deref());
        if !types.iter().any(|case_type| {
            Rights::at_best(&case_type.access, actor).is_some_and(|rights| rights.is_staff())
        }) {
            return Err(Refusal::Reserved("staff; leave out `as` to get your own cases").into());
        }
        let granted = || {
            types
                .iter()
                .flat_map(|case_type| case_type.access.grants())
                .map(|grant| grant.role.as_str())
        };
        if !granted().any(|role| person.roles.iter().any(|each| each == role)) {
            let help = suggestion(
                person.roles.first().map_or("", Role::as_str),
                granted().unique(),
            );
            return Err(Refusal::invalid(
                "/as/roles",
                format!("has no role that sees a case; {help}"),
            )
            .into());
        }
        Ok(filter)
    }

    pub(super) async fn run(&self, runner: &mut Runner<'_>) -> Result<(), Halt> {
        let (engine, caller) = (runner.engine, runner.actor);
        let filter = self.filter(engine, caller).await?;
        let matches = engine.session().count(&filter).await?;
        if matches > MAX_CASES {
            return Err(Halt::Failed(format!(
                "the filter finds {matches} cases, and a packet holds at most {MAX_CASES}"
            )));
        }
        let person = self.person.as_ref().map(|person| person.as_actor(caller));
        let mut packet = Packet::begin(runner).await?;
        runner.job.summary = json!({"packed": 0});
        let mut index = Vec::new();
        let mut after = None;
        loop {
            let (page, next) = page_of(engine, caller, &filter, after, Limit::default()).await?;
            runner.note_if_partial(&page);
            for case in page.items {
                let theirs = match &person {
                    None => Share::Whole(case.clone()),
                    Some(person) => share_of(engine, &case, person).await?,
                };
                let mut line = json!({"number": case.number(), "type": case.case_type.name});
                match theirs {
                    Share::Nothing => runner.count("notTheirs"),
                    Share::Withheld(reason) => {
                        runner.count("withheld");
                        line["withheld"] = reason.into();
                        index.push(line);
                    }
                    Share::Whole(theirs) => {
                        runner.count("packed");
                        index.push(line);
                        engine
                            .record_access([&case], Access::Packed(runner.job.id))
                            .await?;
                        packet
                            .add_case(runner, theirs, &format!("{}/", file_name(case.number())))
                            .await?;
                    }
                }
            }
            let Some(next) = next else { break };
            after = Some(next);
        }
        packet.archive.add_json("index.json", &index)?;
        packet.finish(runner).await
    }
}

/// What the caller gets of one case on behalf of a person.
enum Share {
    Whole(Visible),
    /// The person cannot see the case.
    Nothing,
    Withheld(&'static str),
}

/// Packing for someone else must not show the caller more than they see themselves.
async fn share_of(engine: &Engine, case: &Visible, person: &Arc<Actor>) -> Result<Share, Halt> {
    if !case.may_know_who_sees_it(&person.roles) {
        return Ok(Share::Withheld(
            "whether the person sees it depends on a field that you may not read",
        ));
    }
    let Some(theirs) = case.as_seen_by(person) else {
        return Ok(Share::Nothing);
    };
    if !theirs.documents().all(|document| case.may_read(document)) {
        return Ok(Share::Withheld(
            "the person reads a document that you may not",
        ));
    }
    let mut is_within = case.includes_case(&theirs.view(engine.clock.now()));
    let mut reader = theirs.history();
    let check = |entry| {
        is_within &= reader
            .show(entry)
            .is_none_or(|entry| case.includes_entry(&entry));
        Ok(())
    };
    for_each_entry(engine, &theirs, EntryKind::Any, check).await?;
    Ok(if is_within {
        Share::Whole(theirs)
    } else {
        Share::Withheld("the person reads a value that `x-read` keeps from you")
    })
}

impl Person {
    fn as_actor(&self, caller: &Actor) -> Arc<Actor> {
        let mut claims = self.claims.clone();
        claims.entry("sub").or_insert(self.id.clone().into());
        Arc::new(Actor {
            id: self.id.clone(),
            tenant: caller.tenant.clone(),
            roles: self.roles.clone(),
            claims: claims.into(),
            is_operating: false,
            languages: Vec::new(),
        })
    }
}
