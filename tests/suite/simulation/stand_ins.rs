//! The other cases, in a history of one: its children, and those that it is linked with.

use casework::case::*;
use uuid::Uuid;

use super::peers::Asking;
use crate::support::*;

fn other(type_name: &str) -> OtherCase {
    OtherCase {
        id: CaseId(Uuid::nil()),
        number: "OTHER-1".into(),
        type_name: type_name.into(),
        type_version: 1,
    }
}

/// One for each link that the file declares.
pub fn links(file: &Value) -> Vec<WantedLink> {
    let declared = file["links"].as_object().into_iter().flatten();
    let link = |(name, rule): (&String, &Value)| WantedLink {
        name: name.clone(),
        written: String::new(),
        found: rule["type"].as_str().map(other),
        is_visible: true,
    };
    declared.map(link).collect()
}

/// The link, and a fact that comes through it.
pub fn fact(world: &World, link: &str, kind: &str) -> [Input; 2] {
    [
        Purpose::Link {
            name: link.into(),
            back: "back".into(),
        },
        Purpose::Fact {
            link: link.into(),
            kind: kind.into(),
        },
    ]
    .map(|purpose| world.message(&other(""), purpose, &json!({})))
}

pub fn answer_of_child(
    world: &World,
    asking: &Asking,
    succeeded: bool,
    result: &Value,
) -> Option<Input> {
    let request = asking.message;
    let purpose = match (asking.is_undo, succeeded) {
        (false, true) => Purpose::Closed {
            request,
            state: "closed".into(),
        },
        (false, false) => Purpose::NotOpened { request },
        (true, true) => Purpose::Undone { request },
        (true, false) => Purpose::NotUndone {
            request,
            closed_in: None,
        },
    };
    let id = world.case.attempt(asking.operation)?.child?;
    Some(world.message(&OtherCase { id, ..other("") }, purpose, result))
}
