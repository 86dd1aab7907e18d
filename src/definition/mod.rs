//! Case types: what one file says, checked against the configuration.

mod access;
mod bundle;
mod data_schema;
mod expressions;
mod facts;
mod flows;
mod graph;
mod languages;
mod load;
mod outcome;
mod protected_fields;
mod protection;
mod recording;
mod relations;
mod restricted_inputs;
mod schema;
mod schema_annotations;
mod schema_files;
mod schema_redaction;
mod schema_refs;
mod sections;
mod settings;
mod shape;
mod starts;
mod step;
mod step_syntax;
mod validate;
mod versions;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

pub use access::{Access, Audit, Grant};
pub use bundle::{files_of_case_type, read_case_type};
pub use data_schema::DataSchema;
pub use facts::OwnFact;
pub use flows::{Read, Source};
pub use graph::{Trigger, Way};
pub use languages::{Text, preferred_languages};
pub use load::{Definition, load_each, load_folder};
pub use outcome::{LEAST_BUSY, LIMITED_TEAM, Outcome, OutcomeId, Outcomes, PREVIOUS, even_if_null};
pub use protected_fields::ProtectedFields;
pub use protection::{Protection, Reader};
pub use recording::{Paths, Recording};
pub use relations::{LinkRule, PARENT, Relation};
pub use restricted_inputs::RestrictedInputs;
pub use schema::{FieldError, InputSchema, Schema};
pub use schema_refs::{rewritten, subschemas_of};
pub use sections::*;
pub use shape::{Choices, Field, Record, Shape};
pub use step::{
    DEFAULT_RESENDS, Direction, Each, FIRST_DEFAULT_RESEND, Failures, Leg, LegKind, NO_ADDRESS,
    PeerStep, Reply, Step, StepKind, Task, mail_address,
};
pub use versions::{SearchIndex, reconcile_versions};

use crate::calendar::{Calendar, Period};
use crate::config::{Config, Mistake, YamlFile, entries_or_default};
use crate::expr::Template;
use crate::names::{Role, StateName};

/// The name under which `not_by` and the history know the action that opens a case.
pub const CREATE: &str = "create";

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CaseType {
    #[serde(rename = "type")]
    pub name: String,
    pub version: i32,
    /// Files whose states, actions, steps and fields are this type's too, relative to this one.
    #[serde(default)]
    include: Vec<String>,
    pub title: Option<Text>,
    /// The language of its texts that name none. English by default.
    #[serde(rename = "language")]
    own_language: Option<String>,
    /// All that some text has, its own first.
    #[serde(skip)]
    languages: Vec<String>,
    prefix: Option<String>,
    /// Values that expressions read as `settings.NAME`, and that casework.yaml can override.
    #[serde(default)]
    pub settings: IndexMap<String, serde_json::Value>,
    #[serde(skip)]
    for_all: settings::Local,
    #[serde(skip)]
    by_tenant: BTreeMap<String, settings::Local>,
    #[serde(skip)]
    pub recording: Recording,
    #[serde(default)]
    pub data: DataSchema,
    pub publish: Option<Template>,
    /// The newest version's governs the cases of every version.
    pub access: Arc<Access>,
    /// What is recorded beside downloads, packets and exports. The newest version's governs.
    #[serde(default)]
    pub audit: Vec<Audit>,
    #[serde(skip)]
    pub restricted_inputs: Arc<RestrictedInputs>,
    /// What `own` callers see in the place of each state that has `shown_as`, in any version.
    #[serde(skip)]
    shown_states: Arc<HashMap<StateName, StateName>>,
    #[serde(default)]
    pub search: Vec<String>,
    #[serde(skip)]
    pub index: SearchIndex,
    #[serde(rename = "calendar")]
    calendar_name: Option<String>,
    #[serde(skip)]
    shared_calendar: Calendar,
    #[serde(default)]
    pub deadlines: IndexMap<String, Deadline>,
    #[serde(default)]
    pub documents: IndexMap<String, DocumentKind>,
    #[serde(default)]
    pub after_close: Vec<AfterClose>,
    pub retain: Option<Period>,
    #[serde(default)]
    pub links: IndexMap<String, LinkRule>,
    pub create: Option<Action>,
    #[serde(deserialize_with = "entries_or_default")]
    #[schemars(with = "IndexMap<String, Option<State>>")]
    pub states: IndexMap<StateName, State>,
    #[serde(default)]
    pub actions: IndexMap<String, Action>,
    #[serde(default)]
    pub events: IndexMap<String, EventRule>,
    #[serde(default)]
    pub steps: IndexMap<String, Step>,
    #[serde(default)]
    pub gates: IndexMap<String, Gate>,
    #[serde(default)]
    pub lookups: IndexMap<String, Lookup>,
}

impl CaseType {
    /// Refuses only what cannot be run at all. Every other check belongs in `validate`, which a stored
    /// version never passes through again, so that it keeps loading however strict that becomes.
    pub fn read(file: &YamlFile, config: &Config) -> Result<Self, Mistake> {
        let mut case_type: Self = file.parse()?;
        case_type.localize(config);
        case_type.languages = case_type.find_languages();
        case_type.recording = Recording::of(&case_type);
        for step in case_type.steps.values_mut() {
            if let StepKind::Peer(step) = &mut step.kind
                && let Some(peer) = config.peers.get(&step.peer)
            {
                step.call_time = peer.deadline().0;
            }
        }
        if case_type.states.contains_key(sections::ALL) {
            let of_actions = case_type
                .actions
                .values_mut()
                .map(|action| &mut action.from);
            let of_events = case_type.events.values_mut().map(|event| &mut event.from);
            for from in of_actions
                .chain(of_events)
                .filter(|from| matches!(from, Some(FromStates::All)))
            {
                *from = Some(FromStates::Named(vec![sections::ALL.into()]));
            }
        }
        reconcile_versions(std::slice::from_mut(&mut case_type));
        Ok(case_type)
    }

    /// A calendar that it names and the configuration lacks.
    pub fn missing_calendar(&self, config: &Config) -> Option<&str> {
        self.calendar_name
            .as_deref()
            .filter(|name| !config.calendars.contains_key(*name))
    }

    pub fn prefix(&self) -> String {
        self.prefix
            .clone()
            .unwrap_or_else(|| self.name.to_uppercase())
    }

    pub fn is_final(&self, state: &str) -> bool {
        self.states.get(state).is_some_and(|state| state.is_final)
    }

    pub fn suspends(&self, state: &str) -> bool {
        self.states.get(state).is_some_and(|state| state.suspends)
    }

    /// The state that `own` callers see while a case is in this one.
    pub fn shown_state<'a>(&'a self, state: &'a str) -> &'a str {
        self.shown_states
            .get(state)
            .map_or(state, StateName::as_str)
    }

    /// Whether `own` callers cannot tell this state from some other.
    pub fn has_look_alike(&self, state: &str) -> bool {
        self.shown_states
            .iter()
            .any(|(hidden, shown)| hidden == state || shown == state)
    }

    /// The roles that may withdraw any document of this kind.
    pub fn withdrawers(&self, kind: &str) -> &[Role] {
        let named = self
            .documents
            .get(kind)
            .and_then(|kind| kind.withdraw.as_ref());
        named.unwrap_or(&self.access.assign)
    }

    /// Whether to record who downloads, packs or exports its cases.
    pub fn records_accesses(&self) -> bool {
        !self.access.audit.is_empty() || self.records_reads()
    }

    pub fn records_reads(&self) -> bool {
        self.audit.contains(&Audit::Reads)
    }

    /// Each protection that occurs in its data, its inputs or its steps' results.
    pub fn protections(&self) -> impl Iterator<Item = &Protection> {
        let of_data = self.data.protected().protections();
        of_data.iter().chain(self.restricted_inputs.protections())
    }

    /// The schema of each action and task that takes an input.
    pub fn inputs(&self) -> impl Iterator<Item = (&str, &InputSchema)> {
        let actions = self
            .actions
            .iter()
            .map(|(name, action)| (name.as_str(), &action.input));
        let tasks = self.tasks().map(|(name, task)| (name, &task.input));
        actions
            .chain(tasks)
            .filter_map(|(name, input)| Some((name, input.as_ref()?)))
    }

    /// Whether something that may happen `from` these states may happen in this one.
    pub fn fits(&self, from: &Option<FromStates>, state: &str) -> bool {
        match from {
            Some(FromStates::Any) => !self.is_final(state),
            Some(FromStates::All) => self.states.contains_key(state),
            named => FromStates::lists_state(named, state),
        }
    }

    pub fn is_reply(&self, event_type: &str) -> bool {
        self.steps
            .values()
            .flat_map(Step::legs)
            .any(|leg| leg.reply(event_type).is_some())
    }

    /// The types of the peers' facts and replies that it listens for.
    pub fn heard_event_types(&self) -> impl Iterator<Item = &str> {
        let replies = self
            .steps
            .values()
            .flat_map(Step::legs)
            .flat_map(|leg| leg.replies().map(|(_, event_type, _)| event_type));
        self.events.keys().map(String::as_str).chain(replies)
    }

    pub fn tasks(&self) -> impl Iterator<Item = (&str, &Task)> {
        self.steps
            .iter()
            .filter_map(|(name, step)| Some((&**name, step.task()?)))
    }

    /// Every outcome in the file.
    pub fn outcomes(&self) -> impl Iterator<Item = &Outcomes> {
        (self
            .create
            .iter()
            .chain(self.actions.values())
            .flat_map(Action::outcomes))
        .chain(
            self.states
                .values()
                .flat_map(|state| state.exits().map(|(_, outcomes)| outcomes)),
        )
        .chain(
            self.events
                .values()
                .flat_map(|event| event.create.iter().chain([&event.then])),
        )
        .chain(
            self.deadlines
                .values()
                .flat_map(|deadline| &deadline.expired),
        )
        .chain(self.tasks().flat_map(|(_, task)| &task.overdue))
    }

    /// Whether a case in this state can have an open attempt of the step, be it only a suspended one.
    pub fn may_be_open_in(&self, step: &str, state: &str) -> bool {
        let is_awaited = |former: &State| former.awaits.iter().any(|name| name == step);
        self.may_run_in(step, state)
            || (self.suspends(state) && self.states.values().any(is_awaited))
    }

    /// Whether the step can be under way in this state. One that `start` began runs on in any state.
    pub fn may_run_in(&self, step: &str, state: &str) -> bool {
        let awaited = self
            .states
            .get(state)
            .into_iter()
            .flat_map(|state| &state.awaits);
        let started = self
            .outcomes()
            .flat_map(|outcomes| &outcomes.0)
            .flat_map(|outcome| outcome.start.steps());
        awaited.chain(started).any(|name| name == step)
    }

    pub fn task(&self, name: &str) -> Option<&Task> {
        self.steps.get(name)?.task()
    }
}
