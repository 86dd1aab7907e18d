//! Works out what the simulated peers say to one of casework's messages. Unlike real peers, they look at the case.

use serde_json::{Value, json};
use uuid::Uuid;

use super::SimulatedPeers;
use super::samples::sample;
use crate::calendar::Time;
use crate::case::{
    Attempt, Case, CaseId, Decision, Event, InboxId, Input, MessageId, MessageStatus, Verdicts,
    decide,
};
use crate::console::PeerBehaviour;
use crate::definition::{CaseType, FromStates};
use crate::engine::Engine;
use crate::expr::Expression;
use crate::telemetry::Trace;

/// A peer, and the event that it sends.
type Reaction = (String, Event);

pub async fn reactions(
    message: &Value,
    engine: &Engine,
    peers: &SimulatedPeers,
) -> anyhow::Result<Vec<Reaction>> {
    let ids =
        serde_json::from_value::<(MessageId, CaseId)>(json!([message["id"], message["subject"]]));
    // A message that is not casework's must be no error, or it would come back after each reconnection.
    let Ok((id, subject)) = ids else {
        return Ok(Vec::new());
    };
    let Some(case) = engine.load(subject).await? else {
        return Ok(Vec::new());
    };
    let case_type = engine.catalog.of(&case).await?;
    let situation = Situation {
        peers,
        case_type: &case_type,
        case: &case,
        message: id,
        now: engine.clock.now(),
    };
    let replies = situation.replies();
    let is_about_present_state = case.is_completed()
        && message["data"]["to"] == case.state.as_str()
        && message["caseversion"] == case.version;
    if replies.is_empty() && is_about_present_state {
        return Ok(situation.facts());
    }
    Ok(replies)
}

struct Situation<'a> {
    peers: &'a SimulatedPeers,
    case_type: &'a CaseType,
    case: &'a Case,
    message: MessageId,
    now: Time,
}

impl Situation<'_> {
    /// The replies to the steps and undos that the message asks for, with results that the case accepts.
    fn replies(&self) -> Vec<Reaction> {
        let attempts = self.case.runtime.attempts.iter();
        let asked: Vec<_> = attempts
            .filter_map(|attempt| Some((&attempt.step, self.reply_to(attempt)?)))
            .collect();
        if asked.is_empty() {
            return Vec::new();
        }
        let replies = |results: &Value| {
            asked
                .iter()
                .map(|(step, (peer, kind))| {
                    event(peer, kind, self.message, &results[step]["result"])
                })
                .collect()
        };
        replies(&sample(self.expressions(), &["steps"], |results| {
            self.would_apply(replies(results))
        }))
    }

    /// The peer and the type of its reply, if the message is this attempt's and that peer answers.
    fn reply_to(&self, attempt: &Attempt) -> Option<(&str, &str)> {
        let step = self.case_type.steps.get(&attempt.step)?;
        let peer = step.peer()?;
        let is_undo = attempt
            .undo
            .as_ref()
            .is_some_and(|undo| undo.messages.contains(&self.message));
        let leg = if is_undo {
            step.undo()?
        } else if attempt.message == self.message {
            step.forward()?
        } else {
            return None;
        };
        let kind = match self.peers.behaviour(peer)? {
            PeerBehaviour::Silent => None,
            PeerBehaviour::Failing => leg.error.as_ref().or(leg.failed.as_ref()),
            PeerBehaviour::Refusing if !is_undo => leg.failed.as_ref().or(leg.done.as_ref()),
            _ => leg.done.as_ref(),
        };
        Some((peer, kind?))
    }

    /// The fact that the case waits for, if its peer is simulated.
    fn facts(&self) -> Vec<Reaction> {
        let Some((kind, peer)) = awaited_fact(self.case_type, self.case.state.as_str()) else {
            return Vec::new();
        };
        if matches!(
            self.peers.behaviour(peer),
            None | Some(PeerBehaviour::Silent)
        ) {
            return Vec::new();
        }
        let facts = |data: &Value| vec![event(peer, kind, self.message, data)];
        facts(&sample(self.expressions(), &["event", "data"], |data| {
            self.would_apply(facts(data))
        }))
    }

    fn expressions(&self) -> impl Iterator<Item = &Expression> {
        self.case_type
            .outcomes()
            .flat_map(|outcomes| outcomes.expressions())
    }

    /// Whether the case would apply all of these, one after the other.
    fn would_apply(&self, reactions: Vec<Reaction>) -> bool {
        let mut case = self.case.clone();
        for (_, event) in reactions {
            let input = Input::Event(event.into(), None);
            let decision = decide(
                self.case_type,
                &case,
                &input,
                &Verdicts::default(),
                self.now,
            );
            let Decision::Commit(change) = decision else {
                return false;
            };
            if change
                .disposition
                .is_none_or(|disposition| disposition.status != MessageStatus::Applied)
            {
                return false;
            }
            case = change.case;
        }
        true
    }
}

/// The type and peer of the first fact that moves a case on from a state in which no person has a part.
fn awaited_fact<'a>(case_type: &'a CaseType, state: &str) -> Option<(&'a String, &'a String)> {
    let names_it = |from| FromStates::lists_state(from, state);
    let is_for_people = case_type
        .actions
        .values()
        .any(|action| names_it(&action.from));
    if is_for_people || case_type.is_final(state) {
        return None;
    }
    let (kind, rule) = case_type.events.iter().find(|(_, rule)| {
        names_it(&rule.from)
            && rule.peer.is_some()
            && rule.matches.is_none()
            && rule.reference.is_none()
            && rule.then.targets().any(|to| to != state)
    })?;
    Some((kind, rule.peer.as_ref()?))
}

fn event(peer: &str, kind: &str, cause: MessageId, data: &Value) -> Reaction {
    let event = Event {
        record: InboxId(Uuid::nil()),
        // The same on a repeat, as a real peer's must be.
        id: format!("{cause}/{kind}"),
        source: String::new(),
        kind: kind.into(),
        subject: None,
        tenant: None,
        time: None,
        expires_at: None,
        causation_id: Some(cause.to_string()),
        trace: Trace::fresh(),
        peers: vec![peer.into()],
        from_case: None,
        data: if data.is_null() {
            json!({})
        } else {
            data.clone()
        },
    };
    (peer.into(), event)
}
