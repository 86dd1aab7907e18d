//! A case type as a frontend needs it, to draw its forms.

use std::sync::Arc;

use indexmap::IndexMap;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use super::Mask;
use crate::case::{Actor, Rights};
use crate::definition::{AfterClose, CaseType, InputSchema};
use crate::names::{Role, StateName};

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = CaseType)]
pub struct CaseTypeView<'a> {
    #[serde(rename = "type")]
    pub name: &'a str,
    pub version: i32,
    pub title: &'a str,
    /// The JSON Schema of a case's data.
    #[schema(value_type = Object)]
    pub data: Value,
    pub search: Vec<&'a str>,
    /// The roles that may open a case.
    #[schema(value_type = Vec<String>)]
    pub create: Vec<Role>,
    /// The roles that claim cases and write notes.
    #[schema(value_type = Vec<String>)]
    pub work: Vec<Role>,
    /// The roles of applicants who may write to the office.
    #[schema(value_type = Vec<String>)]
    pub reply: Vec<Role>,
    /// Whether it has `own` callers, who read shared notes.
    pub shares_notes: bool,
    /// The roles that assign cases to others.
    #[schema(value_type = Vec<String>)]
    pub assign: Vec<Role>,
    /// The roles that see who has read a case.
    #[schema(value_type = Vec<String>)]
    pub audit: Vec<Role>,
    /// What a closed case still takes: `notes`, `documents`.
    #[schema(value_type = Vec<String>)]
    pub after_close: Vec<AfterClose>,
    /// What its cases' numbers start with.
    pub prefix: String,
    /// Each with `title` and `final`.
    #[schema(value_type = Object)]
    pub states: IndexMap<&'a str, StateSpec<'a>>,
    /// Each with `title`, `from`, `roles` and the JSON Schema of its `input`.
    #[schema(value_type = Object)]
    pub actions: IndexMap<&'a str, ActionSpec<'a>>,
    /// Each with `title`, `roles` and the JSON Schema of its `input`.
    #[schema(value_type = Object)]
    pub tasks: IndexMap<&'a str, TaskSpec<'a>>,
    /// Each with `title`, `media`, `maxSize`, and the roles that `upload`, `verify` and `withdraw`.
    #[schema(value_type = Object)]
    pub documents: IndexMap<&'a str, DocumentSpec<'a>>,
    /// Each with `title`, `type`, `required`, `many`, and the `roles` that may change it.
    #[schema(value_type = Object)]
    pub links: IndexMap<&'a str, LinkSpec<'a>>,
}

#[derive(Serialize, Deserialize)]
pub struct LinkSpec<'a> {
    pub title: &'a str,
    #[serde(rename = "type")]
    pub type_name: &'a str,
    pub required: bool,
    pub many: bool,
    pub roles: Vec<Role>,
}

#[derive(Serialize, Deserialize)]
pub struct StateSpec<'a> {
    pub title: &'a str,
    #[serde(rename = "final")]
    pub is_final: bool,
}

#[derive(Serialize, Deserialize)]
pub struct ActionSpec<'a> {
    pub title: &'a str,
    pub from: Vec<StateName>,
    pub roles: Vec<Role>,
    /// A JSON Schema.
    pub input: Option<Value>,
}

#[derive(Serialize, Deserialize)]
pub struct TaskSpec<'a> {
    pub title: &'a str,
    pub roles: Vec<Role>,
    /// A JSON Schema.
    pub input: Option<Value>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct DocumentSpec<'a> {
    pub title: &'a str,
    pub media: Vec<String>,
    pub max_size: u64,
    pub upload: Vec<Role>,
    pub verify: Vec<Role>,
    pub withdraw: Vec<Role>,
}

impl<'a> CaseTypeView<'a> {
    /// Nothing for a caller who could see no case of the type.
    pub fn new(case_type: &'a CaseType, actor: &Arc<Actor>) -> Option<Self> {
        let rights = Rights::at_best(&case_type.access, actor)?;
        let mask = Mask::new(case_type, &rights);
        let search = case_type.search.iter().map(String::as_str);
        let create = case_type.create.as_ref();
        Some(Self {
            name: &case_type.name,
            version: case_type.version,
            title: mask.title(&case_type.title, &case_type.name),
            data: mask.data_schema(),
            search: search.filter(|field| mask.can_filter_by(field)).collect(),
            create: create
                .map(|create| create.roles.clone())
                .unwrap_or_default(),
            work: case_type.access.work.clone(),
            reply: case_type.access.reply.clone(),
            shares_notes: !case_type.access.own.is_empty(),
            assign: case_type.access.assign.clone(),
            audit: case_type.access.audit.clone(),
            after_close: case_type.after_close.clone(),
            prefix: case_type.prefix(),
            states: states(case_type, mask),
            actions: actions(case_type, mask),
            tasks: tasks(case_type, mask, actor),
            documents: documents(case_type, mask),
            links: links(case_type, mask),
        })
    }
}

fn states<'a>(case_type: &'a CaseType, mask: Mask) -> IndexMap<&'a str, StateSpec<'a>> {
    let mut specs = IndexMap::new();
    for (name, state) in &case_type.states {
        let name = if mask.shows_state(name) {
            name
        } else {
            case_type.shown_state(name)
        };
        // A newer version may show this state as one that this version lacks.
        let title = case_type
            .states
            .get(name)
            .map_or(name, |shown| mask.title(&shown.title, name));
        specs.insert(
            name,
            StateSpec {
                title,
                is_final: state.is_final,
            },
        );
    }
    specs
}

fn actions<'a>(case_type: &'a CaseType, mask: Mask) -> IndexMap<&'a str, ActionSpec<'a>> {
    let mut specs = IndexMap::new();
    for (name, action) in case_type
        .actions
        .iter()
        .filter(|(name, _)| mask.shows_action(name))
    {
        let from = case_type
            .states
            .keys()
            .filter(|state| case_type.fits(&action.from, state));
        let spec = ActionSpec {
            title: mask.title(&action.title, name),
            from: from
                .map(|state| mask.state(state).into())
                .unique()
                .collect(),
            roles: action.roles.clone(),
            input: schema_of(mask, name, &action.input),
        };
        specs.insert(name.as_str(), spec);
    }
    specs
}

/// An `own` caller learns only of the tasks that are for their own roles.
fn tasks<'a>(
    case_type: &'a CaseType,
    mask: Mask,
    actor: &Actor,
) -> IndexMap<&'a str, TaskSpec<'a>> {
    let mut specs = IndexMap::new();
    for (name, step) in &case_type.steps {
        if let Some(task) = step.task()
            && (mask.is_staff_view() || actor.has_any(&task.roles))
        {
            let spec = TaskSpec {
                title: mask.title(&step.title, name),
                roles: task.roles.clone(),
                input: schema_of(mask, name, &task.input),
            };
            specs.insert(name.as_str(), spec);
        }
    }
    specs
}

fn documents<'a>(case_type: &'a CaseType, mask: Mask) -> IndexMap<&'a str, DocumentSpec<'a>> {
    let mut specs = IndexMap::new();
    for (name, kind) in &case_type.documents {
        let spec = DocumentSpec {
            title: mask.title(&kind.title, name),
            media: kind.media.clone(),
            max_size: kind.max_size.as_u64(),
            upload: kind.upload.clone(),
            verify: kind.verify.clone(),
            withdraw: case_type.withdrawers(name).into(),
        };
        specs.insert(name.as_str(), spec);
    }
    specs
}

fn links<'a>(case_type: &'a CaseType, mask: Mask) -> IndexMap<&'a str, LinkSpec<'a>> {
    let mut specs = IndexMap::new();
    for (name, rule) in &case_type.links {
        let spec = LinkSpec {
            title: mask.title(&rule.title, name),
            type_name: &rule.type_name,
            required: rule.required,
            many: rule.many,
            roles: case_type.linkers(rule).into(),
        };
        specs.insert(name.as_str(), spec);
    }
    specs
}

fn schema_of(mask: Mask, name: &str, input: &Option<InputSchema>) -> Option<Value> {
    Some(mask.input_schema(name, input.as_ref()?).into_owned())
}
