//! From a list's query to what the store looks for, within what the caller may see.

use std::collections::BTreeMap;
use std::sync::Arc;

use itertools::Itertools;
use serde::Deserialize;
use serde_json::Value;
use utoipa::IntoParams;

use super::scopes::known_states;
use super::search::{Search, read_time, word_filters};
use super::{Cursor, Limit, Sort};
use crate::calendar::Calendar;
use crate::case::{Actor, CaseId, Refusal, SearchTerm};
use crate::config::suggestion;
use crate::engine::{Engine, Failure, Versions};
use crate::expr::json::plain;
use crate::store::{ListFilter, Position, TermFilter};

const MAX_TERM_FILTERS: usize = 10;

/// Beside these, `data.FIELD`, `data.FIELD.gte` and `data.FIELD.lte` filter by a field in the type's `search`.
#[derive(Debug, Default, Deserialize, IntoParams)]
#[serde(deny_unknown_fields, default, rename_all = "camelCase")]
#[into_params(parameter_in = Query, rename_all = "camelCase")]
pub struct ListQuery {
    /// One state, or several with commas between them.
    pub state: Option<String>,
    pub closed: Option<bool>,
    pub reference: Option<String>,
    /// The number or id of a case that they are linked with, at either end.
    pub linked_to: Option<String>,
    /// `me`, `none`, or someone's id.
    pub assignee: Option<String>,
    /// The role in whose queue the case is, whether or not a member has taken it.
    pub team: Option<String>,
    /// `me`, or someone's id.
    pub created_by: Option<String>,
    pub needs_attention: Option<bool>,
    /// Whether the last shared note is the applicant's.
    pub awaits_reply: Option<bool>,
    /// A time, or a date for the start of that day: in the type's zone for a list of one type, and else in UTC.
    pub due_before: Option<String>,
    pub created_after: Option<String>,
    pub created_before: Option<String>,
    pub closed_after: Option<String>,
    pub closed_before: Option<String>,
    /// A case's number, or words that each start a word of its reference or of a `search` field.
    pub q: Option<String>,
    /// `createdAt`, `updatedAt`, `dueAt`, `closedAt` or `data.FIELD`, with `-` before it for descending.
    #[param(value_type = Option<String>, default = "-createdAt", pattern = "^-?(createdAt|updatedAt|dueAt|closedAt|data\\..+)$")]
    pub sort: Sort,
    /// Adds `total`.
    #[param(required = false)]
    pub count: bool,
    #[param(value_type = Option<u16>, minimum = 1, maximum = 500, default = 50)]
    pub limit: Limit,
    #[param(value_type = Option<String>)]
    pub cursor: Option<Cursor<Position>>,
    /// Without `data.` before the names.
    #[serde(skip)]
    pub data: Vec<(String, String)>,
    /// It picks the cases for an operator's job, which may name the exact value of a field that the operator is not shown.
    #[serde(skip)]
    pub is_for_repair: bool,
    /// It takes only the cases that the caller sees as staff.
    #[serde(skip)]
    pub is_for_staff: bool,
}

impl ListQuery {
    pub fn from_pairs(pairs: Vec<(String, String)>) -> Result<Self, String> {
        let (data, rest): (Vec<_>, Vec<_>) = pairs
            .into_iter()
            .partition(|(name, _)| name.starts_with("data."));
        let rest = serde_urlencoded::to_string(rest).map_err(|error| error.to_string())?;
        let parts =
            serde_urlencoded::Deserializer::new(url::form_urlencoded::parse(rest.as_bytes()));
        let query: Self =
            serde_path_to_error::deserialize(parts).map_err(|error| error.to_string())?;
        if query
            .cursor
            .as_ref()
            .is_some_and(|cursor| !cursor.0.fits(&query.sort.key))
        {
            return Err("cursor: this is not the `next` of an earlier page".into());
        }
        Ok(Self {
            data: data
                .into_iter()
                .map(|(name, value)| (name.replacen("data.", "", 1), value))
                .collect(),
            ..query
        })
    }

    /// From the `filter` in the body of a job.
    pub fn of_job(filter: &BTreeMap<String, Value>) -> Result<Self, Refusal> {
        let invalid = |detail: String| Refusal::invalid("/filter", detail);
        if let Some(paging) = ["limit", "cursor", "count"]
            .into_iter()
            .find(|name| filter.contains_key(*name))
        {
            return Err(invalid(format!(
                "a job takes the whole list, and so no `{paging}`"
            )));
        }
        let mut pairs = Vec::new();
        for (name, value) in filter {
            match value {
                Value::Array(values) if values.is_empty() => {
                    return Err(invalid(format!("`{name}` needs a value")));
                }
                Value::Array(values) if name == "state" => {
                    pairs.push((name.clone(), values.iter().map(plain).join(",")))
                }
                Value::Array(values) if values.len() > 1 && !name.starts_with("data.") => {
                    return Err(invalid(format!(
                        "`{name}` takes one value; only `state` and `data.FIELD` take several"
                    )));
                }
                Value::Array(values) => {
                    pairs.extend(values.iter().map(|value| (name.clone(), plain(value))))
                }
                single => pairs.push((name.clone(), plain(single))),
            }
        }
        Self::from_pairs(pairs).map_err(invalid)
    }

    /// The same for a job that changes its cases. A script whose variable is empty must not reach every case.
    pub fn of_change(filter: &BTreeMap<String, Value>) -> Result<Self, Refusal> {
        if let Some((name, _)) = filter
            .iter()
            .find(|(_, value)| plain(value).trim().is_empty())
        {
            return Err(Refusal::invalid(
                "/filter",
                format!("`{name}` needs a value"),
            ));
        }
        Self::of_job(filter)
    }

    pub async fn filter(
        &self,
        engine: &Engine,
        actor: &Arc<Actor>,
        type_name: Option<&str>,
    ) -> Result<ListFilter, Failure> {
        let types = engine.catalog.versions(type_name);
        if type_name.is_some() && types.is_empty() {
            return Err(Failure::NotFound("case type"));
        }
        self.check_states(&types, actor)?;
        let person = |who: &str| {
            if who == "me" {
                actor.id.clone()
            } else {
                who.into()
            }
        };
        let versions = engine.catalog.every_version(type_name);
        let utc = Calendar::default();
        let calendar = match versions.last() {
            Some(newest) if type_name.is_some() => newest.calendar(&actor.tenant),
            _ => &utc,
        };
        let search = Search {
            types: &versions,
            actor,
            calendar,
            query: self,
        };
        if let Some(field) = self.sort.field() {
            search.check_field(field)?;
        }
        let mut terms = search.data_filters(&self.data)?;
        terms.extend(
            self.team
                .as_deref()
                .map(|team| TermFilter::AnyOf(vec![SearchTerm::team(team)])),
        );
        if self.awaits_reply == Some(true) {
            terms.push(TermFilter::AnyOf(vec![SearchTerm::awaits_reply()]));
        }
        let mut numbers = Vec::new();
        if let Some(text) = self.q.as_deref().filter(|text| !text.trim().is_empty()) {
            numbers = search.numbers(text);
            // The words are those of the cases' data, which an operator's list must not tell.
            if actor.is_operating {
                numbers.push(text.trim().into());
                terms.push(TermFilter::Word(
                    SearchTerm::nothing(),
                    SearchTerm::nothing(),
                ));
            } else {
                terms.extend(word_filters(text));
            }
        }
        if terms.len() > MAX_TERM_FILTERS {
            return Err(Refusal::invalid(
                "",
                format!("a list takes at most {MAX_TERM_FILTERS} fields and words"),
            )
            .into());
        }
        let time = |name: &str, text: &Option<String>| {
            text.as_ref()
                .map(|text| read_time(calendar, name, text))
                .transpose()
        };
        Ok(ListFilter {
            tenant: actor.tenant.clone(),
            caller: actor.id.clone(),
            scopes: types
                .iter()
                .flat_map(|versions| self.scopes(versions, actor))
                .collect(),
            indexed_as: types
                .iter()
                .filter(|_| !terms.is_empty())
                .filter_map(|versions| {
                    Some((
                        versions.last()?.name.clone(),
                        self.safe_fingerprints(versions, actor)?,
                    ))
                })
                .collect(),
            reference: self.reference.clone(),
            among: self.linked_cases(engine, actor).await?,
            terms,
            without: (self.awaits_reply == Some(false)).then(SearchTerm::awaits_reply),
            numbers,
            closed: self.wants_closed(),
            assignee: self
                .assignee
                .as_deref()
                .map(|who| (who != "none").then(|| person(who))),
            created_by: self.created_by.as_deref().map(person),
            teams: None,
            needs_attention: self.needs_attention,
            due_before: time("dueBefore", &self.due_before)?,
            created_after: time("createdAfter", &self.created_after)?,
            created_before: time("createdBefore", &self.created_before)?,
            closed_after: time("closedAfter", &self.closed_after)?,
            closed_before: time("closedBefore", &self.closed_before)?,
            sort: self.sort.key.clone(),
            descending: self.sort.descending,
        })
    }

    /// A case that the caller may not see has no links for them, like one that does not exist.
    async fn linked_cases(
        &self,
        engine: &Engine,
        actor: &Arc<Actor>,
    ) -> Result<Option<Vec<CaseId>>, Failure> {
        let Some(written) = &self.linked_to else {
            return Ok(None);
        };
        let found = engine.find(actor, written).await?;
        Ok(Some(
            match found.filter(|case| engine.may_see(actor, &case.type_name, case)) {
                Some(case) => engine.visible(case, actor).await?.linked_ids(),
                None => Vec::new(),
            },
        ))
    }

    pub(super) fn wanted_states(&self) -> impl Iterator<Item = &str> {
        self.state
            .iter()
            .flat_map(|states| states.split(','))
            .map(str::trim)
    }

    fn check_states(&self, types: &[Versions], actor: &Arc<Actor>) -> Result<(), Refusal> {
        if self.state.is_none() {
            return Ok(());
        }
        let known: Vec<String> = types
            .iter()
            .flat_map(|versions| known_states(versions, actor))
            .unique()
            .collect();
        let Some(unknown) = self
            .wanted_states()
            .find(|wanted| known.iter().all(|state| state != wanted))
        else {
            return Ok(());
        };
        let help = suggestion(unknown, known.iter().map(String::as_str));
        Err(Refusal::invalid(
            "",
            format!("there is no state `{unknown}`; {help}"),
        ))
    }

    /// A filter by the time of closing asks for closed cases.
    pub fn wants_closed(&self) -> Option<bool> {
        let by_closing_time = self.closed_after.is_some() || self.closed_before.is_some();
        self.closed.or(by_closing_time.then_some(true))
    }
}
