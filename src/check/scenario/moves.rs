//! Turns a scenario's move into the input that it stands for.

use std::sync::Arc;

use serde_json::{Value, json};
use uuid::Uuid;

use super::player::Player;
use super::{Character, Move, require_known};
use crate::calendar::Period;
use crate::case::*;
use crate::config::Finding;
use crate::definition::{CREATE, Direction, NO_ADDRESS, mail_address};
use crate::expr::json::plain;
use crate::names::Role;
use crate::peers::ends_a_post;
use crate::telemetry::Trace;

pub enum Happening {
    Input(Box<Input>),
    Wait(Period),
    /// The move only sets gates or states what it expects.
    Nothing,
}

#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields)]
struct UploadedFile {
    name: Option<String>,
    media: Option<String>,
    size: Option<u32>,
    /// The round of an earlier upload.
    replaces: Option<u32>,
}

impl Move {
    fn check_one_kind(&self) -> Result<(), Finding> {
        let kinds = [
            &self.action,
            &self.upload,
            &self.verify,
            &self.withdraw,
            &self.hear,
            &self.answer,
            &self.linked_from,
        ];
        if kinds.into_iter().flatten().count() + usize::from(self.wait.is_some()) > 1 {
            return Err(Finding::here(
                "a move has only one of `do`, `upload`, `verify`, `withdraw`, `hear`, `answer`, `linked_from` and `wait`",
            ));
        }
        Ok(())
    }

    /// Whether the move can mean this attempt, going by its `round` and `item`.
    fn may_mean(&self, attempt: &Attempt) -> bool {
        self.round.is_none_or(|round| round == attempt.round)
            && self
                .item
                .as_ref()
                .is_none_or(|item| attempt.key().map(plain) == Some(plain(item)))
    }

    fn assignment(&self) -> Assignment {
        let given = |key: &str| Some(self.with.as_ref()?.get(key)?.as_str());
        Assignment {
            assignee: given("assignee").map(|id| id.map(String::from)),
            team: given("team").map(|team| team.map(Role::from)),
        }
    }

    /// Refuses the keys that go with other kinds of move.
    fn takes_only(&self, keys: &[&str]) -> Result<(), Finding> {
        for (key, is_given) in [
            ("as", self.actor.is_some()),
            ("with", self.with.is_some()),
            ("task", self.task.is_some()),
            ("round", self.round.is_some()),
            ("status", self.status.is_some()),
            ("item", self.item.is_some()),
            ("links", !self.links.is_empty()),
        ] {
            if is_given && !keys.contains(&key) {
                return Err(Finding::new(
                    [key],
                    format!("`{key}` means nothing to this move"),
                ));
            }
        }
        Ok(())
    }
}

impl Player<'_> {
    pub(super) fn interpret(&mut self, next: &Move) -> Result<Happening, Finding> {
        next.check_one_kind()?;
        let with = next.with.clone().unwrap_or_else(|| json!({}));
        let input = if let Some(action) = &next.action {
            next.takes_only(&["as", "with", "task", "item", "links"])?;
            let verb = self.verb(action, next)?;
            if self.is_parent(next.actor.as_deref()) {
                self.command_of_parent(action, &with)?
            } else {
                self.command(next, verb, with)?
            }
        } else if let Some(link) = &next.linked_from {
            next.takes_only(&[])?;
            self.require_case()?;
            self.link_from_other(link, None)?
        } else if let Some(kind) = &next.upload {
            next.takes_only(&["as", "with"])?;
            self.command(next, self.upload(kind, next)?, json!({}))?
        } else if let Some(kind) = &next.verify {
            next.takes_only(&["as", "round"])?;
            self.command(
                next,
                Verb::Verify(self.uploaded("verify", kind, next.round)?),
                with,
            )?
        } else if let Some(kind) = &next.withdraw {
            next.takes_only(&["as", "round"])?;
            let document = Item::Document(self.uploaded("withdraw", kind, next.round)?);
            self.command(next, Verb::Withdraw(document), with)?
        } else if let Some(kind) = &next.hear {
            next.takes_only(&["with", "round", "item"])?;
            self.event(kind, next, with)?
        } else if let Some(step) = &next.answer {
            next.takes_only(&["with", "status", "round", "item"])?;
            self.answer(step, next, with)?
        } else {
            next.takes_only(&[])?;
            return Ok(next.wait.map_or(Happening::Nothing, Happening::Wait));
        };
        Ok(Happening::Input(Box::new(input)))
    }

    fn verb(&self, written: &str, next: &Move) -> Result<Verb, Finding> {
        let actions = || {
            self.driver
                .case_type
                .actions
                .keys()
                .map(String::as_str)
                .chain([CREATE])
        };
        let tasks = || self.driver.case_type.tasks().map(|(name, _)| name);
        require_known(
            &["do"],
            "action or task",
            written,
            actions()
                .chain(tasks())
                .chain(["claim", "release", "assign", "link", "unlink", "note"]),
        )?;
        if let Some(step) = &next.task {
            require_known(&["task"], "task", step, tasks())?;
            let command = match written {
                "claim" => TaskCommand::Claim,
                "release" => TaskCommand::Release,
                "assign" => TaskCommand::Assign(next.assignment().assignee.flatten()),
                _ => {
                    return Err(Finding::new(
                        ["task"],
                        "`task` goes with `claim`, `release` and `assign`",
                    ));
                }
            };
            return Ok(Verb::Task(self.task(step, next)?, command));
        }
        Ok(match written {
            _ if actions().any(|name| name == written) => Verb::Action(written.into()),
            _ if tasks().any(|name| name == written) => {
                Verb::Task(self.task(written, next)?, TaskCommand::Complete)
            }
            "note" => Verb::Note(
                serde_json::from_value(next.with.clone().unwrap_or_default())
                    .map_err(|_| Finding::new(["with"], "a note takes `with: {text, shared}`"))?,
            ),
            "link" => Verb::Link,
            "unlink" => Verb::Unlink,
            "claim" => Verb::Claim,
            "assign" => Verb::Assign(next.assignment()),
            _ => Verb::Release,
        })
    }

    fn task(&self, step: &str, next: &Move) -> Result<TaskName, Finding> {
        let mut open = self.driver.case.open_tasks();
        let meant = open.find(|attempt| {
            attempt.item.is_some() && attempt.step == step && next.may_mean(attempt)
        });
        if next.item.is_some() && meant.is_none() {
            return Err(Finding::new(["item"], "no task is open for this item"));
        }
        Ok(TaskName {
            step: step.into(),
            operation: meant.map(|attempt| attempt.operation),
        })
    }

    fn require_case(&self) -> Result<(), Finding> {
        if self.driver.case.is_unopened() {
            return Err(Finding::here("there is no case yet")
                .help("begin with `do: create`, or with `after`"));
        }
        Ok(())
    }

    fn upload(&self, kind: &str, next: &Move) -> Result<Verb, Finding> {
        require_known(
            &["upload"],
            "kind of document",
            kind,
            self.driver.case_type.documents.keys().map(String::as_str),
        )?;
        let file: UploadedFile = serde_json::from_value(next.with.clone().unwrap_or(json!({})))
            .map_err(|_| {
                Finding::new(
                    ["with"],
                    "an upload takes `with: {name, media, size, replaces}`",
                )
            })?;
        let usual = self.document(kind, next.actor.as_deref().unwrap_or_default());
        Ok(Verb::Upload(Document {
            name: file.name.unwrap_or(usual.name),
            media: file.media.unwrap_or(usual.media),
            size: file.size.map_or(usual.size, Into::into),
            replaces: file
                .replaces
                .map(|round| self.uploaded("with", kind, Some(round)))
                .transpose()?,
            ..usual
        }))
    }

    fn document(&self, kind: &str, uploader: &str) -> Document {
        let media = self
            .driver
            .case_type
            .documents
            .get(kind)
            .and_then(|kind| kind.media.first());
        Document {
            id: BlobId(Uuid::now_v7()),
            kind: kind.into(),
            name: kind.into(),
            media: media
                .map_or("application/octet-stream", String::as_str)
                .into(),
            size: 1,
            sha256: String::new(),
            uploaded_by: uploader.into(),
            uploaded_at: self.driver.now,
            verification: None,
            sequence: 0,
            replaces: None,
            is_withdrawn: false,
        }
    }

    /// The document of the kind that the move's `key` names: that of this round, or else the latest.
    fn uploaded(&self, key: &str, kind: &str, round: Option<u32>) -> Result<BlobId, Finding> {
        let case = &self.driver.case;
        let is_of_kind = |document: &&Document| document.kind == kind;
        let meant = match round {
            Some(round) => (1..)
                .zip(case.runtime.documents.iter().filter(is_of_kind))
                .find(|(count, _)| *count == round)
                .map(|(_, document)| document),
            None => case.documents().filter(is_of_kind).last(),
        };
        meant
            .map(|document| document.id)
            .ok_or_else(|| Finding::new([key], "the case has no such document"))
    }

    pub(super) fn actor(&self, id: &str) -> Arc<Actor> {
        let (roles, claims) = match self.actors.get(id) {
            Some(Character::Roles(roles)) => (roles.clone(), json!({})),
            Some(Character::WithClaims { roles, claims }) => (roles.clone(), claims.clone().into()),
            None => (vec![id.into()], json!({})),
        };
        Arc::new(Actor {
            id: id.into(),
            tenant: self.driver.case.tenant.clone(),
            roles: roles.into_iter().map(Role::from).collect(),
            claims,
            is_operating: false,
            languages: Vec::new(),
        })
    }

    fn command(&mut self, next: &Move, verb: Verb, input: Value) -> Result<Input, Finding> {
        let id = next
            .actor
            .as_ref()
            .ok_or_else(|| Finding::here("say who does this, with `as`"))?;
        if matches!(&verb, Verb::Action(name) if name == CREATE) {
            if !self.driver.case.is_unopened() {
                return Err(Finding::new(
                    ["do"],
                    "a scenario has one case, and it is open already",
                ));
            }
            self.driver.case.created_by.clone_from(id);
        } else {
            self.require_case()?;
        }
        let takes_links =
            matches!(verb, Verb::Link | Verb::Unlink) || self.driver.case.is_unopened();
        if !takes_links && !next.links.is_empty() {
            return Err(Finding::new(
                ["links"],
                "`links` goes with `create`, `link` and `unlink`",
            ));
        }
        let links = self.wanted_links(next)?;
        Ok(Input::Command(Command {
            links,
            ..Command::new(&self.actor(id), verb, input, &Trace::fresh())
        }))
    }

    fn event(&self, kind: &str, next: &Move, data: Value) -> Result<Input, Finding> {
        require_known(
            &["hear"],
            "event or reply",
            kind,
            self.driver.case_type.heard_event_types(),
        )?;
        if let Some(link) = self
            .driver
            .case_type
            .events
            .get(kind)
            .and_then(|rule| rule.link.as_ref())
        {
            return self.fact_of_linked(link, kind, &data);
        }
        let (peer, cause) = self.sender(kind, next).ok_or_else(|| {
            Finding::new(["hear"], "the case has asked nothing that this answers")
                .note(self.position())
        })?;
        let event = Event {
            record: InboxId(Uuid::now_v7()),
            id: Uuid::now_v7().to_string(),
            source: self
                .config
                .peers
                .get(peer)
                .map(|settings| settings.source(peer))
                .unwrap_or_default(),
            kind: kind.into(),
            subject: Some(self.driver.case.id.to_string()),
            tenant: None,
            time: Some(self.driver.now),
            expires_at: None,
            causation_id: cause,
            trace: Trace::fresh(),
            peers: vec![peer.clone()],
            from_case: None,
            data,
        };
        Ok(Input::Event(event.into(), None))
    }

    /// The peer that sends this type of message and, for a reply, the id of the request that it answers.
    fn sender(&self, kind: &str, next: &Move) -> Option<(&String, Option<String>)> {
        if let Some(rule) = self.driver.case_type.events.get(kind) {
            return Some((rule.peer.as_ref()?, None));
        }
        let attempts = self.driver.case.runtime.attempts.iter().rev();
        // Without `item`, a reply is for an item that still waits, if one does.
        let waiting = attempts
            .clone()
            .rev()
            .filter(|attempt| attempt.item.is_some() && !attempt.is_settled());
        let mut attempts = waiting
            .chain(attempts)
            .filter(|attempt| next.may_mean(attempt));
        attempts.find_map(|attempt| {
            let step = self.driver.case_type.steps.get(&attempt.step)?;
            let leg = step.legs().find(|leg| leg.reply(kind).is_some())?;
            let request = if leg.direction == Direction::Undo {
                *attempt.undo.as_ref()?.messages.last()?
            } else {
                attempt.message
            };
            Some((&step.as_peer_step()?.peer, Some(request.to_string())))
        })
    }

    fn answer(&self, step: &str, next: &Move, body: Value) -> Result<Input, Finding> {
        let status = next.status.unwrap_or(200);
        let attempts = self.driver.case.runtime.attempts.iter().filter(|attempt| {
            attempt.step == step && !attempt.is_queued() && next.may_mean(attempt)
        });
        let mut dispatches =
            attempts.filter_map(|attempt| Some((attempt.operation, attempt.dispatch.as_ref()?)));
        let (operation, dispatch) = (dispatches.find(|(_, dispatch)| {
            dispatch.route.is_call() || matches!(dispatch.route, Route::Child { .. })
        }))
        .ok_or_else(|| {
            Finding::new(
                ["answer"],
                "no `post`, mail or child case of this step is under way",
            )
            .note(self.position())
        })?;
        if let Route::Child { id, purpose } = &dispatch.route {
            return self.answer_of_child(*id, purpose, status, &body);
        }
        let is_mail = matches!(dispatch.route, Route::Mail { .. });
        let recipients = self
            .driver
            .case
            .attempt(operation)
            .map(|attempt| attempt.data.parse()["to"].take())
            .unwrap_or_default();
        let outcome = match status {
            _ if is_mail
                && recipients
                    .as_array()
                    .into_iter()
                    .flatten()
                    .any(|each| mail_address(each).is_none()) =>
            {
                CallOutcome::Impossible(NO_ADDRESS.into())
            }
            _ if matches!(
                dispatch.route,
                Route::Mail {
                    documents: None,
                    ..
                }
            ) =>
            {
                CallOutcome::Impossible("its letter was not made".into())
            }
            200..300
                if let Route::Post {
                    attach: Some(kind), ..
                } = &dispatch.route =>
            {
                CallOutcome::Delivered(Box::new(self.document(kind, CASEWORK)))
            }
            500.. if is_mail => CallOutcome::Refused { status, body },
            200..300 | 303 => CallOutcome::Accepted(body),
            _ if ends_a_post(status) && !is_mail => CallOutcome::Refused { status, body },
            _ => CallOutcome::TryAgain {
                reason: format!("it answered {status}"),
                may_have_arrived: true,
                not_before: None,
            },
        };
        Ok(Input::CallResult(CallResult {
            operation,
            call: dispatch.id,
            tries: dispatch.tries,
            outcome,
            trace: Trace::fresh(),
        }))
    }

    fn position(&self) -> String {
        if self.driver.case.is_unopened() {
            "there is no case yet".into()
        } else {
            format!("the case is in `{}`", self.driver.case.state)
        }
    }
}
