//! A step as it is written, where its keys tell its kind. This is the one place that works the kind out.
//!
//! Keys that contradict each other do not stop the reading, so that `validate` can report them
//! together with every other mistake in the file.

use std::borrow::Cow;
use std::time::Duration;

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Deserialize, Deserializer};

use super::step::KeyMistake;
use super::{Direction, Each, Failures, Leg, LegKind, PeerStep, Step, StepKind, Task, Text};
use crate::calendar::Exact;
use crate::expr::{Expression, Template, UrlTemplate};
use crate::names::StateName;

/// A reaction, unless it has `request`, `post`, `mail`, `task` or `case`.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct WrittenStep {
    title: Option<Text>,
    peer: Option<String>,
    #[serde(rename = "if")]
    condition: Option<Expression>,
    request: Option<String>,
    post: Option<UrlTemplate>,
    /// The kind of document that the answer to the `post` becomes.
    attach: Option<String>,
    mail: Option<WrittenMail>,
    task: Option<Task>,
    /// The type of the child case that it opens.
    case: Option<String>,
    /// A list. The step runs once for every `item` of it.
    each: Option<Template>,
    key: Option<Template>,
    failures: Option<Failures>,
    data: Option<Template>,
    status: Option<UrlTemplate>,
    done: Option<String>,
    failed: Option<Failed>,
    error: Option<String>,
    resend: Option<Exact>,
    give_up: Option<Exact>,
    undo: Option<WrittenLeg>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename = "Mail")]
struct WrittenMail {
    /// One address, or a list of them.
    to: Template,
    subject: Template,
    text: Template,
    /// Kinds of document.
    #[serde(default)]
    attach: Vec<String>,
}

impl WrittenMail {
    fn into_step(self, peer: String, give_up: Option<Exact>) -> PeerStep {
        // Only a list that the file has is one of recipients. An expression gives one address.
        let to = match self.to {
            Template::List(_) => self.to,
            one => Template::List(vec![one]),
        };
        let fields = [("to", to), ("subject", self.subject), ("text", self.text)];
        PeerStep {
            peer,
            data: Some(Template::Object(
                fields
                    .into_iter()
                    .map(|(name, value)| (name.into(), value))
                    .collect(),
            )),
            forward: Leg {
                direction: Direction::Forward,
                kind: LegKind::Mail {
                    attach: self.attach,
                },
                done: None,
                failed: None,
                error: None,
                resend: None,
                give_up,
            },
            undo: None,
            call_time: Duration::ZERO,
        }
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(
    untagged,
    expecting = "expected an event's type, or for a `case` a list of its states"
)]
enum Failed {
    Event(String),
    States(Vec<StateName>),
}

// A step repeats these keys, because `#[serde(flatten)]` would let unknown ones through.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename = "Undo")]
struct WrittenLeg {
    /// The action that undoes a child case.
    action: Option<String>,
    request: Option<String>,
    post: Option<UrlTemplate>,
    status: Option<UrlTemplate>,
    done: Option<String>,
    failed: Option<String>,
    error: Option<String>,
    resend: Option<Exact>,
    give_up: Option<Exact>,
}

#[derive(Default)]
struct Mistakes(Vec<KeyMistake>);

impl Mistakes {
    fn require(&mut self, holds: bool, direction: Direction, message: &'static str) {
        if !holds {
            self.0.push(KeyMistake { direction, message });
        }
    }
}

impl From<WrittenStep> for Step {
    fn from(written: WrittenStep) -> Self {
        let WrittenStep {
            title,
            peer,
            condition,
            request,
            post,
            attach,
            mail,
            task,
            case,
            each,
            key,
            failures,
            data,
            status,
            done,
            failed,
            error,
            resend,
            give_up,
            undo,
        } = written;
        let (failed, failed_states) = match failed {
            Some(Failed::Event(state)) if case.is_some() => (None, vec![state.into()]),
            Some(Failed::Event(kind)) => (Some(kind), Vec::new()),
            Some(Failed::States(states)) => (None, states),
            None => (None, Vec::new()),
        };
        let mut leg = WrittenLeg {
            action: None,
            request,
            post,
            status,
            done,
            failed,
            error,
            resend,
            give_up,
        };
        let mut mistakes = Mistakes::default();
        let mut require = |holds, message| mistakes.require(holds, Direction::Forward, message);
        let kinds = [
            leg.request.is_some(),
            leg.post.is_some(),
            mail.is_some(),
            task.is_some(),
            case.is_some(),
        ];
        require(
            kinds.into_iter().filter(|is_given| *is_given).count() <= 1,
            "a step has only one of `request`, `post`, `mail`, `task` and `case`",
        );
        let asks = leg.request.is_some() || leg.post.is_some() || case.is_some();
        require(
            asks || (data.is_none() && undo.is_none()),
            "`data` and `undo` need `request` or `post`, or `case`",
        );
        require(
            case.is_some() || failed_states.is_empty(),
            "`failed` names one event; a list of states is for a `case`",
        );
        require(
            each.is_some() == key.is_some(),
            "`each` and `key` go together",
        );
        require(
            each.is_some() || failures.is_none(),
            "`failures` needs `each`",
        );
        require(
            each.is_none() || asks || mail.is_some() || task.is_some(),
            "a reaction answers one fact, so it takes no `each`",
        );
        require(
            attach.is_none() || (leg.post.is_some() && leg.done.is_none() && undo.is_none()),
            "`attach` needs a `post` whose answer is the document, without `done` or `undo`; a mail's goes within `mail`",
        );
        let each = each.zip(key).map(|(items, key)| Each {
            items,
            key,
            failures: failures.unwrap_or_default(),
        });
        let kind = if let Some(task) = task {
            require(
                peer.is_none() && !leg.has_keys_for_answers(),
                "a task is for a person: beside `task` it takes only `title`, `if` and `each`",
            );
            StepKind::Task(Box::new(task))
        } else if let Some(mail) = mail {
            let give_up = leg.give_up.take();
            require(peer.is_some(), "a mail needs a `peer`");
            require(
                !leg.has_keys_for_answers(),
                "the mail server answers at once, so this takes no `done`, `failed`, `error`, `status` or `resend`",
            );
            StepKind::Peer(Box::new(mail.into_step(peer.unwrap_or_default(), give_up)))
        } else if let Some(type_name) = case {
            require(peer.is_none(), "a `case` step has no `peer`");
            let opens = LegKind::Open {
                type_name,
                failed: failed_states,
            };
            StepKind::Peer(Box::new(PeerStep {
                peer: String::new(),
                data,
                forward: leg.into_leg_of_child(Direction::Forward, opens, &mut mistakes),
                undo: undo.map(|undo| undo.into_undo_of_child(&mut mistakes)),
                call_time: Duration::ZERO,
            }))
        } else {
            require(peer.is_some(), "a step needs a `peer`, or a `task`");
            let mut forward = leg.into_leg(Direction::Forward, &mut mistakes);
            if let LegKind::Post { attach: kind, .. } = &mut forward.kind {
                *kind = attach;
            }
            StepKind::Peer(Box::new(PeerStep {
                peer: peer.unwrap_or_default(),
                data,
                forward,
                undo: undo.map(|undo| undo.into_leg(Direction::Undo, &mut mistakes)),
                call_time: Duration::ZERO,
            }))
        };
        Self {
            title,
            condition,
            each,
            kind,
            mistakes: mistakes.0,
        }
    }
}

impl WrittenLeg {
    fn has_keys_for_answers(&self) -> bool {
        [&self.done, &self.failed, &self.error]
            .iter()
            .any(|key| key.is_some())
            || self.status.is_some()
            || self.resend.or(self.give_up).is_some()
    }

    fn into_undo_of_child(mut self, mistakes: &mut Mistakes) -> Leg {
        mistakes.require(
            self.action.is_some() && self.request.is_none() && self.post.is_none(),
            Direction::Undo,
            "a child case is undone by one of its actions: write `{action: NAME}`",
        );
        let action = LegKind::Action(self.action.take().unwrap_or_default());
        self.into_leg_of_child(Direction::Undo, action, mistakes)
    }

    fn into_leg_of_child(
        mut self,
        direction: Direction,
        kind: LegKind,
        mistakes: &mut Mistakes,
    ) -> Leg {
        let give_up = self.give_up.take();
        mistakes.require(
            !self.has_keys_for_answers(),
            direction,
            "a child case answers by itself, so this takes no `done`, `error`, `status` or `resend`",
        );
        Leg {
            direction,
            kind,
            done: None,
            failed: None,
            error: None,
            resend: None,
            give_up,
        }
    }

    fn into_leg(self, direction: Direction, mistakes: &mut Mistakes) -> Leg {
        let mut require = |holds, message| mistakes.require(holds, direction, message);
        let is_post = self.post.is_some();
        require(self.action.is_none(), "`action` undoes only a `case` step");
        if direction == Direction::Undo {
            require(
                self.request.is_some() != is_post,
                "an undo has either `request` or `post`",
            );
        }
        require(
            self.done.is_some() || is_post,
            "`done` must name the peer's event that ends this",
        );
        require(
            self.done.is_some() || (self.failed.is_none() && self.error.is_none()),
            "`failed` and `error` need `done`",
        );
        require(self.status.is_none() || is_post, "`status` needs `post`");
        require(
            self.resend.is_none() || !is_post,
            "a `post` is retried by itself, and takes no `resend`",
        );
        let kind = if let Some(path) = self.post {
            LegKind::Post {
                path,
                status: self.status,
                attach: None,
            }
        } else if let Some(kind) = self.request {
            LegKind::Request(kind)
        } else {
            LegKind::Reaction
        };
        Leg {
            direction,
            kind,
            done: self.done,
            failed: self.failed,
            error: self.error,
            resend: self.resend,
            give_up: self.give_up,
        }
    }
}

impl<'de> Deserialize<'de> for Step {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        WrittenStep::deserialize(deserializer).map(Self::from)
    }
}

impl JsonSchema for Step {
    fn schema_name() -> Cow<'static, str> {
        "Step".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        WrittenStep::json_schema(generator)
    }
}
