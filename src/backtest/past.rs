//! The inputs that a stored case has had.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::Value;

use crate::calendar::Time;
use crate::case::{Case, Cause, Document, Entry, Origin, Recorded};
use crate::definition::CaseType;
use crate::names::{Role, StateName};

/// What an operator can do without changing how a case goes on.
const HARMLESS_REPAIRS: [&str; 6] = [
    "outbox",
    "flag",
    "clear_attention",
    "legal_hold",
    "discard_message",
    "retry_message",
];

/// Why it cannot be said what the rules would make of a case.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Unknown(pub String);

pub struct Past {
    pub case: Arc<Case>,
    /// The version that it runs under.
    pub case_type: Arc<CaseType>,
    pub(super) inputs: Vec<PastInput>,
}

pub(super) struct PastInput {
    /// Of its first entry.
    pub sequence: i64,
    pub at: Time,
    pub origin: Origin,
    pub recorded: Recorded,
    /// What the caller sent.
    pub input: Value,
    pub document: Option<Document>,
    /// For each team: whom `least_busy` has picked.
    pub rosters: BTreeMap<Role, Vec<String>>,
    /// The states that it has led through.
    pub entered: Vec<StateName>,
}

impl Past {
    pub fn new(
        case: Arc<Case>,
        case_type: Arc<CaseType>,
        history: Vec<Entry>,
    ) -> Result<Self, Unknown> {
        let unknown = |reason: &str| Err(Unknown(reason.into()));
        if case.runtime.erased {
            return unknown("it has been erased");
        }
        if case.runtime.imported {
            return unknown("it was imported");
        }
        if history
            .first()
            .is_none_or(|first| first.content.recorded.is_none())
        {
            return unknown("it was opened before casework recorded what the rules read");
        }
        let mut inputs: Vec<PastInput> = Vec::new();
        for mut entry in history {
            if entry.origin.cause == Cause::Operator
                && !HARMLESS_REPAIRS.contains(&entry.origin.name.as_str())
            {
                return Err(Unknown(format!(
                    "an operator has done `{}` on it",
                    entry.origin.name
                )));
            }
            if let Some(recorded) = entry.content.recorded.take() {
                inputs.push(PastInput::beginning_with(&entry, *recorded, &case));
            }
            if let Some(input) = inputs.last_mut() {
                input.entered.extend(entry.to);
                for (team, member) in entry.content.picked {
                    input.rosters.entry(team).or_default().extend(member);
                }
            }
        }
        Ok(Self {
            case,
            case_type,
            inputs,
        })
    }
}

impl PastInput {
    fn beginning_with(entry: &Entry, recorded: Recorded, case: &Case) -> Self {
        let content = &entry.content;
        let input = if content.is_as_submitted {
            content
                .changes
                .iter()
                .map(|(name, value)| (name, value.parse()))
                .collect()
        } else if content.input.is_null() {
            Value::Object(Default::default())
        } else {
            content.input.parse()
        };
        let document = case
            .runtime
            .documents
            .iter()
            .find(|document| Some(document.id) == entry.document);
        Self {
            sequence: entry.sequence,
            at: entry.at,
            origin: entry.origin.clone(),
            recorded,
            input,
            // As it was when it came. One that has been withdrawn has lost its name.
            document: document.map(|document| Document {
                name: if document.is_withdrawn {
                    document.kind.clone()
                } else {
                    document.name.clone()
                },
                verification: None,
                is_withdrawn: false,
                ..document.clone()
            }),
            rosters: BTreeMap::new(),
            entered: Vec::new(),
        }
    }
}
