//! The console's home page: the list of cases, with its views, search and filters.

use askama::Template;
use axum::extract::Query;
use axum::response::{IntoResponse, Redirect};
use chrono::TimeDelta;
use indexmap::IndexMap;
use itertools::Itertools;

use crate::api::ProblemBody;
use crate::calendar::Time;
use crate::console::page::{Frame, PageError, PageResult, Section};
use crate::console::session::Session;
use crate::console::{display, urls};
use crate::expr::json::plain;
use crate::queries::Page;
use crate::view::{CaseTypeView, CaseView};

const DUE_SOON: TimeDelta = TimeDelta::days(7);
/// The tabs above the list: the value of `view` in the query, and the title.
const VIEWS: [(&str, &str); 6] = [
    ("open", "Open"),
    ("mine", "My cases"),
    ("unassigned", "Unassigned"),
    ("due", "Due soon"),
    ("attention", "Needs attention"),
    ("all", "All"),
];

/// The page's query, which holds its view, search and filters.
struct Choices(IndexMap<String, String>);

impl Choices {
    fn get(&self, name: &str) -> &str {
        self.0.get(name).map_or("", String::as_str)
    }

    /// Drops a state or a field that was chosen under another type.
    fn fit_to(&mut self, case_type: Option<&CaseTypeView>) {
        self.0.retain(|name, value| {
            if let Some(filter) = name.strip_prefix("data.") {
                let field = filter.trim_end_matches(".gte").trim_end_matches(".lte");
                case_type.is_some_and(|case_type| case_type.search.contains(&field))
            } else if name == "state" {
                case_type.is_some_and(|case_type| case_type.states.contains_key(value.as_str()))
            } else {
                true
            }
        });
    }

    /// The API's list that these choices stand for.
    fn api_url(&self, case_type: Option<&CaseTypeView>, now: Time) -> String {
        let soon = (now + DUE_SOON).to_rfc3339();
        let open = ("closed", "false");
        let by_due_date = ("sort", "dueAt");
        let mut query = match self.get("view") {
            "mine" => vec![open, by_due_date, ("assignee", "me")],
            "unassigned" => vec![open, by_due_date, ("assignee", "none")],
            "due" => vec![open, by_due_date, ("dueBefore", &soon)],
            "attention" => vec![("needsAttention", "true")],
            "all" => vec![],
            _ => vec![open],
        };
        query.retain(|(name, _)| *name != "sort" || self.get("sort").is_empty());
        for (name, value) in &self.0 {
            if ["q", "state", "sort", "cursor"].contains(&name.as_str())
                || name.starts_with("data.")
            {
                query.push((name, value));
            }
        }
        let path = match case_type {
            Some(case_type) => urls::api_path(&["cases", case_type.name]),
            None => urls::api_path(&["cases"]),
        };
        urls::with_query(&path, &query)
    }

    /// The URL of this page from its start, with one choice changed.
    fn url_with(&self, name: &str, value: &str) -> String {
        let mut query = Vec::new();
        for (other, chosen) in &self.0 {
            if ![name, "cursor", "notice"].contains(&other.as_str()) {
                query.push((other.as_str(), chosen.as_str()));
            }
        }
        query.push((name, value));
        urls::with_query("/console", &query)
    }
}

#[derive(Template)]
#[template(path = "console/case_list.html", config = ".askama.toml")]
struct CaseListPage<'a> {
    frame: Frame,
    choices: Choices,
    types: &'a [CaseTypeView<'a>],
    chosen_type: Option<&'a CaseTypeView<'a>>,
    /// Absent if the API refused the list; `notice` then says why.
    cases: Option<Page<CaseView<'a>>>,
    notice: Option<String>,
    offers_attention: bool,
}

pub async fn show(
    session: Session,
    Query(mut query): Query<IndexMap<String, String>>,
) -> PageResult {
    query.retain(|_, value| !value.trim().is_empty());
    // Whoever searches, or picks a state, may well be after a closed case.
    if query.contains_key("q") || query.contains_key("state") {
        query.entry("view".into()).or_insert("all".into());
    }
    let mut choices = Choices(query);
    let types = session.get("/v1/case-types").await?;
    let types = types.read::<Page<CaseTypeView>>()?.items;
    if let Some(url) = page_by_number(&session, &types, choices.get("q")).await? {
        return Ok(Redirect::to(&url).into_response());
    }
    let chosen_type = types
        .iter()
        .find(|case_type| case_type.name == choices.get("type"));
    choices.fit_to(chosen_type);
    let reply = session
        .try_get(&choices.api_url(chosen_type, session.console.engine.clock.now()))
        .await?;
    let mut page = CaseListPage {
        frame: session.frame(Section::Cases, "Cases"),
        choices,
        types: &types,
        chosen_type,
        cases: None,
        notice: None,
        offers_attention: sees_cases_in_full(&session),
    };
    if page.choices.get("notice") == "none-left" {
        page.notice = Some("There is no case for you to take.".into());
    }
    if reply.status.is_success() {
        page.cases = Some(reply.read()?);
    } else {
        page.notice = Some(display::sentence(&reply.read::<ProblemBody>()?.detail));
    }
    session.render(page).await
}

/// Someone who sees only their own cases is not told which need attention, so that view would always be empty.
fn sees_cases_in_full(session: &Session) -> bool {
    let types = session.console.engine.catalog.newest_of_each();
    let mut grants = types.iter().flat_map(|case_type| &case_type.access.all);
    grants.any(|grant| session.actor.has_role(&grant.role))
}

/// The page of the case whose number was typed into the search, if there is one.
async fn page_by_number(
    session: &Session,
    types: &[CaseTypeView<'_>],
    search: &str,
) -> Result<Option<String>, PageError> {
    let Some((prefix, count)) = search.trim().rsplit_once('-') else {
        return Ok(None);
    };
    for case_type in types {
        if !case_type.prefix.eq_ignore_ascii_case(prefix) {
            continue;
        }
        let number = format!("{}-{count}", case_type.prefix);
        let found = session
            .try_get(&urls::api_path(&["cases", case_type.name, &number]))
            .await?;
        if found.status.is_success() {
            return Ok(Some(urls::case_page(&found.read()?)));
        }
    }
    Ok(None)
}

impl CaseListPage<'_> {
    fn views(&self) -> impl Iterator<Item = (&'static str, &'static str)> {
        VIEWS
            .into_iter()
            .filter(|(view, _)| *view != "attention" || self.offers_attention)
    }

    fn is_in_view(&self, view: &str) -> bool {
        let chosen = self.choices.get("view");
        chosen == view || (chosen.is_empty() && view == "open")
    }

    /// The values of a `search` field that has only a few, each with its label.
    fn values_of(&self, case_type: &CaseTypeView, field: &str) -> Vec<(String, String)> {
        let schema = &case_type.data["properties"][field];
        let values = match schema["enum"].as_array() {
            Some(values) => values.clone(),
            None if schema["type"] == "boolean" => vec![true.into(), false.into()],
            None => Vec::new(),
        };
        values
            .iter()
            .map(|value| (plain(value), display::choice(value, &schema["x-labels"])))
            .collect()
    }

    fn has_range(&self, case_type: &CaseTypeView, field: &str) -> bool {
        let schema = &case_type.data["properties"][field];
        schema["type"] == "integer" || schema["type"] == "number" || schema["format"] == "date"
    }

    fn types_to_work_on(&self) -> Vec<&CaseTypeView<'_>> {
        self.types
            .iter()
            .filter(|each| self.frame.has_any(&each.work))
            .collect()
    }

    fn types_to_create(&self) -> Vec<&CaseTypeView<'_>> {
        self.types
            .iter()
            .filter(|each| self.frame.has_any(&each.create))
            .collect()
    }

    fn type_of(&self, case: &CaseView) -> Option<&CaseTypeView<'_>> {
        self.types.iter().find(|each| each.name == case.type_name)
    }

    fn type_title(&self, case: &CaseView) -> String {
        match self.type_of(case) {
            Some(case_type) => display::type_title(case_type),
            None => display::in_words(case.type_name),
        }
    }

    fn state_title(&self, case: &CaseView) -> String {
        match self.type_of(case) {
            Some(case_type) => display::state_title(case_type, case.state),
            None => display::in_words(case.state),
        }
    }

    /// What tells a case from others: the first two of its reference and its `search` fields.
    fn summary(&self, case: &CaseView) -> String {
        let mut parts = vec![case.reference.unwrap_or_default().to_owned()];
        if let Some(case_type) = self.type_of(case) {
            parts.extend(
                case_type
                    .search
                    .iter()
                    .map(|field| display::field_value(case_type, field, &case.data[field])),
            );
        }
        parts
            .iter()
            .filter(|part| !part.is_empty())
            .take(2)
            .join(" · ")
    }
}
