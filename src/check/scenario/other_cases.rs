//! Stands in for the cases that a scenario's own is linked with: its parent, its children and the rest.

use serde_json::{Value, json};
use uuid::Uuid;

use super::player::Player;
use super::{Move, require_known};
use crate::case::*;

use crate::config::Finding;
use crate::definition::{CREATE, CaseType, PARENT};
use crate::engine::digest;
use crate::expr::JsonText;
use crate::message::CaseEnvelope;
use crate::telemetry::Trace;

fn stand_in(type_name: &str, number: &str) -> OtherCase {
    OtherCase {
        id: CaseId(digest(&[number])),
        number: number.into(),
        type_name: type_name.into(),
        type_version: 1,
    }
}

impl Player<'_> {
    pub(super) fn types(&self) -> Vec<&CaseType> {
        self.definitions
            .iter()
            .map(|each| &*each.case_type)
            .collect()
    }

    fn message(&self, sender: &OtherCase, purpose: Purpose, data: &Value) -> Input {
        let case = &self.driver.case;
        let message = CaseMessage {
            id: MessageId(Uuid::now_v7()),
            to: case.id,
            purpose,
            data: JsonText::of(data),
            trace: Trace::fresh(),
        };
        let (envelope, data) = CaseEnvelope::wrap(message, sender, &case.tenant, self.driver.now);
        Input::Event(
            envelope
                .event(InboxId(envelope.id.0), data.as_str().as_bytes())
                .into(),
            None,
        )
    }

    /// Every case that a move names exists, and can be seen.
    pub(super) fn wanted_links(&self, next: &Move) -> Result<Vec<WantedLink>, Finding> {
        let declared = &self.driver.case_type.links;
        let mut wanted = Vec::new();
        for (name, numbers) in &next.links {
            require_known(
                &["links", name],
                "link",
                name,
                declared.keys().map(String::as_str),
            )?;
            wanted.extend(numbers.iter().map(|number| {
                WantedLink {
                    name: name.clone(),
                    written: number.clone(),
                    found: declared
                        .get(name)
                        .map(|rule| stand_in(&rule.type_name, number)),
                    is_visible: true,
                }
            }));
        }
        Ok(wanted)
    }

    /// A new case of the type that is at the other end of this link. Each type's are numbered from 1.
    fn next_case(&self, key: &str, link: &str) -> Result<OtherCase, Finding> {
        let types = self.types();
        let ends = self.driver.case_type.link_ends(&types);
        require_known(&[key], "link", link, ends.iter().map(|(name, _)| *name))?;
        let other = types
            .iter()
            .find(|other| ends.contains(&(link, &other.name)));
        let (type_name, prefix) = other
            .map(|other| (other.name.as_str(), other.prefix()))
            .unwrap_or_default();
        let earlier = self
            .driver
            .case
            .runtime
            .links
            .iter()
            .filter(|each| each.case.type_name == type_name);
        Ok(stand_in(
            type_name,
            &format!("{prefix}-{}", earlier.count() + 1),
        ))
    }

    pub(super) fn link_from_other(&self, link: &str, id: Option<CaseId>) -> Result<Input, Finding> {
        let mut other = self.next_case("linked_from", link)?;
        other.id = id.unwrap_or(other.id);
        Ok(self.message(
            &other,
            Purpose::Link {
                name: link.into(),
                back: PARENT.into(),
            },
            &Value::Null,
        ))
    }

    /// It comes from the case that was linked last.
    pub(super) fn fact_of_linked(
        &self,
        link: &str,
        kind: &str,
        data: &Value,
    ) -> Result<Input, Finding> {
        let sender = self.driver.case.links_named(link).last().ok_or_else(|| {
            Finding::new(["hear"], format!("no case is linked as `{link}`")).help(format!(
                "give it `links`, or put `linked_from: {link}` before this"
            ))
        })?;
        Ok(self.message(
            &sender.case,
            Purpose::Fact {
                link: link.into(),
                kind: kind.into(),
            },
            data,
        ))
    }

    /// Whether `as` means the parent case, and not a person.
    pub(super) fn is_parent(&self, actor: Option<&str>) -> bool {
        let is_role = self
            .driver
            .case_type
            .access
            .grants()
            .any(|grant| grant.role == PARENT);
        actor == Some(PARENT) && !is_role && !self.actors.contains_key(PARENT)
    }

    pub(super) fn command_of_parent(
        &mut self,
        action: &str,
        data: &Value,
    ) -> Result<Input, Finding> {
        let request = MessageId(Uuid::now_v7());
        let parent = self
            .driver
            .case
            .links_named(PARENT)
            .next()
            .map(|link| link.case.clone());
        match parent {
            Some(parent) if action != CREATE => Ok(self.message(
                &parent,
                Purpose::Undo {
                    request,
                    action: action.into(),
                },
                data,
            )),
            None if action == CREATE && self.driver.case.is_unopened() => {
                self.driver.case.created_by = CASEWORK.into();
                let type_name = self.driver.case_type.name.clone();
                let open = Purpose::Open {
                    request,
                    step: type_name.clone(),
                    type_name,
                    depth: 1,
                };
                Ok(self.message(&self.next_case("as", PARENT)?, open, data))
            }
            _ => Err(Finding::new(
                ["as"],
                "a parent first does `create`, and may later do the action that undoes it",
            )),
        }
    }

    /// The child closes as `with` says, or is undone. With a status from 400 on, it refuses.
    pub(super) fn answer_of_child(
        &self,
        child: CaseId,
        asked: &Purpose,
        status: u16,
        with: &Value,
    ) -> Result<Input, Finding> {
        let links = self.driver.case.runtime.links.iter();
        let sender = links
            .map(|link| &link.case)
            .find(|other| other.id == child)
            .cloned();
        let sender = sender.unwrap_or(OtherCase {
            id: child,
            ..stand_in("", "")
        });
        let answer = match *asked {
            Purpose::Undo { request, .. } if status < 400 => Purpose::Undone { request },
            Purpose::Undo { request, .. } => Purpose::NotUndone {
                request,
                closed_in: None,
            },
            Purpose::Open { request, .. } if status >= 400 => Purpose::NotOpened { request },
            Purpose::Open {
                request,
                ref type_name,
                ..
            } => {
                let state = with["state"].as_str().unwrap_or_default();
                let types = self
                    .types()
                    .into_iter()
                    .filter(|each| each.name == *type_name);
                let finals =
                    types.flat_map(|each| each.states.keys().filter(|state| each.is_final(state)));
                require_known(
                    &["with", "state"],
                    "final state of the child",
                    state,
                    finals.map(|state| state.as_str()),
                )?;
                Purpose::Closed {
                    request,
                    state: state.into(),
                }
            }
            _ => {
                return Err(Finding::new(
                    ["answer"],
                    "the step has asked its child nothing",
                ));
            }
        };
        Ok(self.message(&sender, answer, with))
    }

    /// What the parent is told if the child's own rules do not let it be opened.
    fn refusal_to_open(&self, type_name: &str, open: &CaseMessage) -> Option<Input> {
        let mut types = self.definitions.iter().map(|each| &each.case_type);
        let child_type = types.find(|each| each.name == type_name)?;
        let mut child =
            InMemoryCase::new(child_type.clone(), String::new(), CASEWORK, self.driver.now);
        let parent = OtherCase::from(&self.driver.case);
        let opening = self.message(&parent, open.purpose.clone(), &open.data.parse());
        let disposition = child
            .apply(&opening)
            .ok()?
            .disposition
            .filter(|_| child.case.is_unopened())?;
        let (answer, data) = answer_for_absent_child(&open.purpose, &disposition)?;
        let sender = OtherCase {
            id: open.to,
            ..stand_in(type_name, "")
        };
        Some(self.message(&sender, answer, &data.parse()))
    }

    /// Gives what the case has sent to its children and its parent, and lets each new child link itself.
    pub(super) fn take_case_messages(&mut self) -> Result<Vec<(String, Value)>, Finding> {
        let mut sent = Vec::new();
        while !self.driver.case_messages.is_empty() {
            let message = self.driver.case_messages.remove(0);
            match &message.purpose {
                Purpose::Open {
                    type_name, step, ..
                } => {
                    let answer = match self.refusal_to_open(type_name, &message) {
                        Some(refusal) => refusal,
                        None => self.link_from_other(step, Some(message.to))?,
                    };
                    self.driver.apply(&answer)?;
                    sent.push((format!("OPEN {type_name}"), message.data.parse()));
                }
                Purpose::Undo { action, .. } => sent.push((format!("DO {action}"), json!({}))),
                _ => {}
            }
        }
        Ok(sent)
    }
}
