//! What a case keeps of the cases that it belongs with, and the messages that pass between them.

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::case::{Case, CaseId, MessageId};
use crate::expr::JsonText;
use crate::names::StateName;
use crate::telemetry::Trace;

/// The source of a message between cases, and so the creator of a child case.
pub const CASEWORK: &str = "/casework";

/// What one case knows of another.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct OtherCase {
    pub id: CaseId,
    pub number: String,
    #[serde(rename = "type")]
    pub type_name: String,
    /// The version of its type when it was last heard of. It may have been migrated since.
    pub type_version: i32,
}

impl From<&Case> for OtherCase {
    fn from(case: &Case) -> Self {
        Self {
            id: case.id,
            number: case.number.clone(),
            type_name: case.type_name.clone(),
            type_version: case.type_version,
        }
    }
}

/// One end of a link.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Link {
    pub id: Uuid,
    pub name: String,
    pub case: OtherCase,
    /// Its name at the other end.
    pub back: String,
    /// Whether this end has made the link, by its type's `links` or by being opened as a child. The other end follows it.
    pub is_owner: bool,
}

/// What a child case keeps in order to answer the step that has opened it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Parent {
    pub id: CaseId,
    /// The request that has opened it.
    pub request: MessageId,
    /// 1 for the child of a case that has no parent itself.
    pub depth: u32,
    pub status: ChildStatus,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ChildStatus {
    Working,
    /// With the state in which it first closed.
    Answered(StateName),
    Undone,
}

/// A message to another case of the same tenant. The ids of one case's messages rise, and they arrive in that order.
#[derive(Debug, Clone)]
pub struct CaseMessage {
    pub id: MessageId,
    pub to: CaseId,
    pub purpose: Purpose,
    pub data: JsonText,
    pub trace: Trace,
}

/// The sender and the purpose of an event that another case has sent.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct FromCase {
    pub case: OtherCase,
    pub purpose: Purpose,
}

/// Links are named as the receiver knows them. `request` is the id by which the parent knows its step or its undo.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Purpose {
    Link {
        name: String,
        back: String,
    },
    Unlink {
        name: String,
    },
    Fact {
        link: String,
        kind: String,
    },
    Open {
        request: MessageId,
        type_name: String,
        step: String,
        depth: u32,
    },
    /// Asks for the answer once more. A second `Open` could succeed where the first has failed, and leave an orphan.
    AskAgain {
        request: MessageId,
    },
    Closed {
        request: MessageId,
        state: StateName,
    },
    /// The data has the `error`.
    NotOpened {
        request: MessageId,
    },
    Undo {
        request: MessageId,
        action: String,
    },
    Undone {
        request: MessageId,
    },
    /// The data has the `error`.
    NotUndone {
        request: MessageId,
        closed_in: Option<StateName>,
    },
}

impl Purpose {
    /// The type of the event that the receiver gets.
    pub fn event_type(&self) -> String {
        match self {
            Self::Fact { kind, .. } => kind.clone(),
            other => format!("casework.case.{}", <&str>::from(other)),
        }
    }
}

/// A link that a caller asks for, with what the engine has found under that number.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct WantedLink {
    pub name: String,
    /// The number or the id, as the caller has written it.
    pub written: String,
    pub found: Option<OtherCase>,
    pub is_visible: bool,
}

/// The link that an entry of the history is about.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct LinkChange {
    pub name: String,
    pub case: CaseId,
    pub is_removed: bool,
}
