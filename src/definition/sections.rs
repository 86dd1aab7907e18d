//! The sections of a case-type file, as written.

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::outcome::section_with_outcome;
use super::{InputSchema, Outcome, Outcomes, Schema, Text};
use crate::calendar::{Exact, Period};
use crate::expr::{Expression, Template, UrlTemplate};
use crate::names::{Role, StateName};

/// As a `from`: every state, unless one has this name.
pub const ALL: &str = "all";

section_with_outcome! {
    /// What a caller may do. `create` is one too, without `from` and `input`.
    pub struct Action {
        pub title: Option<Text>,
        pub from: Option<FromStates>,
        pub roles: Vec<Role>,
        #[serde(default)]
        pub references: Vec<Role>,
        pub input: Option<InputSchema>,
        #[serde(default)]
        pub require: Vec<Requirement>,
        #[serde(default)]
        pub not_by: Vec<NotBy>,
        #[serde(default)]
        pub gates: Vec<String>,
        pub unavailable: Option<Outcomes>,
        #[serde(default = "default_budget")]
        pub budget: Exact,
    }
}

impl Action {
    pub fn outcomes(&self) -> impl Iterator<Item = &Outcomes> {
        self.unavailable.iter().chain([&self.then])
    }
}

/// Who is barred from an action or a task, by what they did earlier on the case.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(
    untagged,
    deny_unknown_fields,
    expecting = "expected an action or a task, or `{latest: ACTION}`"
)]
pub enum NotBy {
    /// Anyone who ever did it.
    Ever(String),
    /// Whoever did it last.
    Latest { latest: String },
}

impl NotBy {
    pub fn name(&self) -> &str {
        match self {
            Self::Ever(name) | Self::Latest { latest: name } => name,
        }
    }
}

fn default_budget() -> Exact {
    Exact::millis(800)
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Requirement {
    pub that: Expression,
    #[serde(rename = "else")]
    pub otherwise: Text,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(try_from = "Value")]
#[schemars(with = "Value")]
#[schemars(extend("type" = ["string", "array"], "items" = {"type": "string"}))]
pub enum FromStates {
    /// Every state that is not final.
    Any,
    /// Every state.
    All,
    Named(Vec<StateName>),
}

impl FromStates {
    /// Whether `from` singles this state out, which `any` and `all` do not.
    pub fn lists_state(from: &Option<Self>, state: &str) -> bool {
        matches!(from, Some(Self::Named(states)) if states.iter().any(|named| named == state))
    }
}

impl TryFrom<Value> for FromStates {
    type Error = &'static str;

    fn try_from(value: Value) -> Result<Self, Self::Error> {
        match value {
            Value::String(word) if word == "any" => Ok(Self::Any),
            Value::String(word) if word == ALL => Ok(Self::All),
            Value::String(state) => Ok(Self::Named(vec![state.into()])),
            list => serde_json::from_value(list)
                .map(Self::Named)
                .map_err(|_| "expected `any`, `all`, or a list of states"),
        }
    }
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct State {
    pub title: Option<Text>,
    #[serde(rename = "final")]
    pub is_final: bool,
    /// The state that `own` callers see instead.
    pub shown_as: Option<StateName>,
    /// For a final state: how long its cases are kept, in place of the type's `retain`.
    pub retain: Option<Period>,
    /// Entering it keeps the former state's steps and stops its timers, until `to: previous`.
    pub suspends: bool,
    pub next: Option<Outcomes>,
    #[serde(rename = "await")]
    pub awaits: Vec<String>,
    pub done: Option<Outcomes>,
    pub failed: Option<Outcomes>,
    pub timeout: Option<Timeout>,
    pub remind: Option<Remind>,
}

impl State {
    /// Each way in which the state moves a case by itself, by its key.
    pub fn exits(&self) -> impl Iterator<Item = (&'static str, &Outcomes)> {
        let timeout = self.timeout.as_ref().map(|timeout| &timeout.then);
        [
            ("next", self.next.as_ref()),
            ("done", self.done.as_ref()),
            ("failed", self.failed.as_ref()),
            ("timeout", timeout),
            ("remind", self.remind.as_ref().map(|remind| &remind.then)),
        ]
        .into_iter()
        .filter_map(|(key, outcomes)| Some((key, outcomes?)))
    }
}

section_with_outcome! {
    pub struct Timeout {
        pub after: Period,
        pub since: Option<Template>,
    }
}

section_with_outcome! {
    pub struct Remind {
        pub every: Period,
        pub since: Option<Template>,
        #[serde(default = "once")]
        pub times: u32,
    }
}

fn once() -> u32 {
    1
}

section_with_outcome! {
    /// What the fact of a peer, or of a linked case, does to a case.
    pub struct EventRule {
        pub peer: Option<String>,
        pub link: Option<String>,
        #[serde(rename = "match")]
        pub matches: Option<IndexMap<String, Template>>,
        pub from: Option<FromStates>,
        pub reference: Option<Template>,
        pub create: Option<Outcomes>,
        pub schema: Option<Schema>,
        #[serde(default)]
        pub late: Late,
    }
}

impl EventRule {
    /// The peer or the link that it comes from.
    pub fn sender(&self) -> &str {
        self.peer
            .as_ref()
            .or(self.link.as_ref())
            .map_or("", String::as_str)
    }
}

#[derive(Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Late {
    #[default]
    Attention,
    Ignore,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Gate {
    pub title: Option<Text>,
    pub peer: String,
    pub get: Option<UrlTemplate>,
    pub post: Option<UrlTemplate>,
    pub body: Option<Template>,
    pub pass: Expression,
    #[serde(rename = "else")]
    pub otherwise: Text,
    #[serde(default)]
    pub optional: bool,
    #[serde(default)]
    pub refuse_on: Vec<u16>,
}

impl Gate {
    pub fn path(&self) -> Option<&UrlTemplate> {
        self.get.as_ref().or(self.post.as_ref())
    }
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Lookup {
    pub title: Option<Text>,
    pub peer: String,
    pub get: UrlTemplate,
    /// How long an answer is fresh. Without it, every read asks.
    pub cache: Option<Exact>,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Deadline {
    pub title: Option<Text>,
    pub within: Within,
    pub since: Option<Template>,
    /// The date from which `within` is counted back.
    pub before: Option<Template>,
    pub runs_in: Vec<StateName>,
    #[serde(default)]
    pub paused_in: Vec<StateName>,
    pub warn: Option<Period>,
    pub expired: Option<Outcomes>,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct DocumentKind {
    pub title: Option<Text>,
    /// Media types such as `application/pdf` or `image/*`. Any, if there are none.
    #[serde(default)]
    pub media: Vec<String>,
    #[serde(default = "default_document_size")]
    #[schemars(with = "crate::config::WrittenSize")]
    pub max_size: bytesize::ByteSize,
    #[serde(default)]
    pub upload: Vec<Role>,
    #[serde(default)]
    pub verify: Vec<Role>,
    /// Everyone who sees the whole case, if absent.
    pub read: Option<Vec<Role>>,
    /// The roles of `access.assign`, if absent.
    pub withdraw: Option<Vec<Role>>,
}

fn default_document_size() -> bytesize::ByteSize {
    bytesize::ByteSize::mb(25)
}

#[derive(Debug, Clone, Copy, PartialEq, serde::Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum AfterClose {
    Notes,
    Documents,
}

/// A duration such as `30 days`, or text with `${...}` that gives one.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(with = "String")]
pub enum Within {
    Fixed(Period),
    Computed(Template),
}

impl TryFrom<String> for Within {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        if text.contains("${") {
            Template::try_from(Value::String(text)).map(Self::Computed)
        } else {
            Period::try_from(text).map(Self::Fixed)
        }
    }
}

impl std::fmt::Display for Within {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Fixed(period) => period.fmt(formatter),
            Self::Computed(_) => formatter.write_str("a computed term"),
        }
    }
}
