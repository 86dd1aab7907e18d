//! A case as the API shows it.

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;
use uuid::Uuid;

use super::{StepView, Visible};
use crate::calendar::{Calendar, Period, Time};
use crate::case::{Case, ClockStatus, DeadlineClock, Extension, Pause, offered_actions};

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = Case)]
pub struct CaseView<'a> {
    pub id: Uuid,
    #[schema(example = "PER-1")]
    pub number: &'a str,
    /// The caller's own id for the case.
    pub reference: Option<&'a str>,
    #[serde(rename = "type")]
    pub type_name: &'a str,
    pub type_version: i32,
    pub state: &'a str,
    pub closed: bool,
    #[schema(value_type = Option<String>, format = DateTime)]
    pub closed_at: Option<Time>,
    /// Counts the changes that the caller can see. `If-Match` takes it.
    pub version: i64,
    /// The fields that the caller may read. An operator who has no role on the case gets none.
    #[schema(value_type = Object)]
    pub data: Cow<'a, Value>,
    pub assignee: Option<&'a str>,
    /// Like every name, it is absent if none is known.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub assignee_name: Option<String>,
    /// The role in whose queue it is. Absent for `own` callers.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub team: Option<&'a str>,
    pub created_by: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub created_by_name: Option<String>,
    #[schema(value_type = String, format = DateTime)]
    pub created_at: Time,
    #[schema(value_type = String, format = DateTime)]
    pub updated_at: Time,
    /// Absent for `own` callers.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub needs_attention: Option<bool>,
    /// The latest attempt of each step. `own` callers see only their own tasks.
    pub steps: BTreeMap<&'a str, StepView<'a>>,
    pub deadlines: BTreeMap<&'a str, DeadlineView<'a>>,
    /// The earliest of its running deadlines and open tasks.
    #[schema(value_type = Option<String>, format = DateTime)]
    pub due_at: Option<Time>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    #[schema(required = false)]
    pub erased: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    #[schema(required = false)]
    pub legal_hold: bool,
    /// How many shared notes it has. Absent before the first.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub shared_notes: Option<i64>,
    /// The last shared note is the applicant's.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    #[schema(required = false)]
    pub awaits_reply: bool,
    /// What the caller's roles can do in this state.
    pub actions: Vec<ActionView<'a>>,
}

/// A deadline, and how its date came about.
#[derive(Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = Deadline)]
pub struct DeadlineView<'a> {
    pub status: ClockStatus,
    /// Null while it is paused.
    #[schema(value_type = Option<String>, format = DateTime)]
    pub due_at: Option<Time>,
    /// The same as a date in `zone`.
    #[schema(value_type = Option<String>, format = Date)]
    pub due_on: Option<jiff::civil::Date>,
    /// The time zone of the type's calendar.
    #[schema(example = "Europe/Amsterdam")]
    pub zone: &'a str,
    /// The date may still move, because the calendar does not have the holidays of its year yet.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    #[schema(required = false)]
    pub provisional: bool,
    #[schema(value_type = String, format = DateTime)]
    pub started_at: Time,
    /// The time from which `within` is counted back, if it is.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<String>, format = DateTime)]
    pub before: Option<Time>,
    #[schema(value_type = String, example = "30 business days")]
    pub within: Period,
    /// The date before it was moved to a workday, if it was.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<String>, format = DateTime)]
    pub rolled_from: Option<Time>,
    pub pauses: Cow<'a, [Pause]>,
    pub extensions: Cow<'a, [Extension]>,
}

impl<'a> DeadlineView<'a> {
    pub fn new(clock: &'a DeadlineClock, calendar: &'a Calendar) -> Self {
        Self {
            due_on: clock.due().map(|due| calendar.date(due)),
            zone: calendar.zone_name(),
            provisional: clock.term.provisional,
            before: clock.before,
            status: clock.status,
            due_at: clock.due(),
            started_at: clock.started_at,
            within: clock.within,
            rolled_from: clock
                .due()
                .and(Some(clock.term.unrolled))
                .filter(|unrolled| *unrolled != clock.term.due),
            pauses: Cow::Borrowed(&clock.pauses),
            extensions: Cow::Borrowed(&clock.extensions),
        }
    }
}

#[derive(Serialize, Deserialize, ToSchema)]
#[schema(as = Action)]
pub struct ActionView<'a> {
    pub name: &'a str,
    pub title: &'a str,
    pub href: String,
    pub allowed: bool,
    /// Why a local check would refuse it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
}

pub fn case_url(case: &Case) -> String {
    format!("/v1/cases/{}/{}", case.type_name, case.id)
}

impl Visible {
    pub fn view(&self, now: Time) -> CaseView<'_> {
        let case = &*self.case;
        let actions = offered_actions(&self.case_type, case, &self.rights, now).map(
            |(name, action, check)| ActionView {
                name,
                title: self.mask().title(&action.title, name),
                href: format!("{}/actions/{name}", case_url(case)),
                allowed: check.is_ok(),
                reason: check
                    .err()
                    .map(|refusal| self.mask().refusal(refusal).to_string()),
            },
        );
        CaseView {
            id: case.id.0,
            number: &case.number,
            reference: case.reference.as_deref(),
            type_name: &case.type_name,
            type_version: case.type_version,
            state: self.state(),
            closed: case.closed,
            closed_at: case.closed_at,
            version: case.version_for(&self.rights),
            data: self.mask().data(Cow::Borrowed(&case.data)),
            assignee: case.assignee.as_deref().and_then(|id| self.person(id)),
            assignee_name: None,
            team: self.for_staff(case.runtime.team.as_deref()).flatten(),
            created_by: self.person(&case.created_by),
            created_by_name: None,
            created_at: case.created_at,
            updated_at: case.updated_at_for(&self.rights),
            needs_attention: self.for_staff(case.needs_attention()),
            steps: self.steps(),
            deadlines: case
                .runtime
                .clocks
                .iter()
                .map(|(name, clock)| {
                    (
                        name.as_str(),
                        DeadlineView::new(clock, self.case_type.calendar(&case.tenant)),
                    )
                })
                .collect(),
            due_at: case.due_at_for(self.rights.visibility()),
            erased: case.runtime.erased,
            legal_hold: self.for_staff(case.runtime.legal_hold).unwrap_or_default(),
            shared_notes: case
                .runtime
                .conversation
                .map(|conversation| conversation.notes - conversation.withdrawn),
            awaits_reply: case.awaits_reply(),
            actions: actions.collect(),
        }
    }
}
