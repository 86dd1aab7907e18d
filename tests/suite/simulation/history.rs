//! One history: a stormy time, in which all races all, and then a calm one, in which everything arrives.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use anyhow::{Result, bail};
use casework::backtest::{Past, Verdict, compare};
use casework::calendar::Time;
use casework::case::*;
use casework::config::YamlFile;
use casework::definition::CaseType;
use casework::telemetry::Trace;
use chrono::TimeDelta;
use rand::rngs::StdRng;
use rand::seq::{IndexedRandom, IteratorRandom};
use rand::{RngExt, SeedableRng};

use super::model::{Model, is_reaction, lists};
use super::peers::{Asking, Peers};
use super::stand_ins;
use crate::support::{Value, World, json};

const STORMY_MOVES: usize = 50;
/// Timeouts can lead round in circles, so the calm has an end too.
const CALM_TICKS: usize = 10;
const CALM_DELIVERIES: usize = 100;

/// A case type, with the inputs and data that its scenarios use.
pub struct Play {
    pub source: String,
    file: Value,
    unopened: World,
    samples: HashMap<String, Vec<Value>>,
}

impl Play {
    pub fn new(source: &str, case_type: Arc<CaseType>, scenarios: &Value) -> Self {
        let mut samples: HashMap<String, Vec<Value>> = HashMap::new();
        let moves = scenarios["scenarios"]
            .as_object()
            .into_iter()
            .flatten()
            .flat_map(|(_, moves)| moves.as_array().unwrap());
        for each in moves.filter(|each| each["with"].is_object()) {
            let name = ["do", "hear", "answer"]
                .iter()
                .find_map(|key| each[key].as_str())
                .unwrap();
            samples
                .entry(name.into())
                .or_default()
                .push(each["with"].clone());
        }
        let (file, unopened) = (
            YamlFile::new("", source).parse().unwrap(),
            World::unopened(case_type),
        );
        Self {
            source: source.into(),
            file,
            unopened,
            samples,
        }
    }

    fn section(&self, name: &str) -> impl Iterator<Item = (&String, &Value)> {
        self.file[name].as_object().into_iter().flatten()
    }
}

#[derive(Clone)]
enum Travelling {
    ToPeer(Asking),
    ToCase(Box<Input>, Option<Asking>),
}

pub struct History<'a> {
    play: &'a Play,
    random: StdRng,
    world: World,
    model: Model<'a>,
    peers: Peers,
    network: Vec<Travelling>,
    is_stormy: bool,
    entries: Vec<Entry>,
    pub log: Vec<String>,
    /// States, and the statuses of attempts and messages.
    pub seen: BTreeSet<String>,
}

impl<'a> History<'a> {
    pub fn new(play: &'a Play, seed: u64) -> Self {
        let (random, world, model) = (
            StdRng::seed_from_u64(seed),
            play.unopened.clone(),
            Model::new(&play.file),
        );
        let (peers, network, entries, log, seen) = Default::default();
        Self {
            play,
            random,
            world,
            model,
            peers,
            network,
            is_stormy: true,
            entries,
            log,
            seen,
        }
    }

    pub fn run(&mut self) -> Result<()> {
        while self.world.case.is_unopened() {
            anyhow::ensure!(self.log.len() < 1000, "no sample opens a case");
            match self
                .play
                .section("events")
                .find(|(_, rule)| rule["create"].is_object())
            {
                Some((kind, rule)) => drop(
                    self.event(kind, &rule["peer"], None)
                        .map(|event| self.network.push(event)),
                ),
                None => self.act(
                    "create",
                    &self.play.file["create"],
                    Verb::Action("create".into()),
                )?,
            }
            self.deliver()?;
        }
        for _ in 0..STORMY_MOVES {
            match self.random.random_range(0..20) {
                0..4 => self.someone_acts()?,
                4 => self.peer_tells(),
                5 => self.operator_retries()?,
                6..8 => self.time_passes()?,
                _ => self.deliver()?,
            }
        }
        self.is_stormy = false;
        for _ in 0..CALM_TICKS {
            for _ in 0..CALM_DELIVERIES {
                self.deliver()?;
            }
            if !self.network.is_empty() {
                // A `done` that awaits the same step again never rests.
                return Ok(());
            }
            self.model.rest(&self.world.case, &self.peers.effects)?;
            let Some(due) = self.world.case.wakes_at() else {
                break;
            };
            self.tick(due, due)?;
        }
        Ok(())
    }

    /// Under its own type, a history never differs. It is unknown if it hangs on what left no entry, such as a lost try.
    pub fn backtest(&mut self) -> Result<()> {
        let (case_type, entries) = (&self.world.case_type, std::mem::take(&mut self.entries));
        let Ok(past) = Past::new(
            Arc::new(self.world.case.clone()),
            case_type.clone(),
            entries,
        ) else {
            return Ok(());
        };
        match compare(&past, case_type, self.world.now) {
            Verdict::Same => drop(self.seen.insert("same".into())),
            Verdict::Differs(_, parting) => bail!("its backtest differs: {}", parting.difference),
            Verdict::Unknown(..) => {}
        }
        Ok(())
    }

    fn chance(&mut self, chance: f64) -> bool {
        self.is_stormy && self.random.random_bool(chance)
    }

    fn sample(&mut self, name: &str) -> Value {
        self.play
            .samples
            .get(name)
            .and_then(|samples| samples.choose(&mut self.random))
            .cloned()
            .unwrap_or(json!({}))
    }

    fn act(&mut self, name: &str, rule: &Value, verb: Verb) -> Result<()> {
        let sample = self.sample(name);
        let role = rule["roles"]
            .as_array()
            .unwrap()
            .choose(&mut self.random)
            .unwrap();
        let who = format!(
            "{}-{}",
            role.as_str().unwrap(),
            self.random.random_range(0..3)
        );
        let mut input = World::verb(&who, verb, sample);
        if let Input::Command(command) = &mut input
            && self.world.case.is_unopened()
        {
            command.links = stand_ins::links(&self.play.file);
            self.world.case.created_by.clone_from(&who);
        }
        self.world.are_gates_down = self.chance(0.2);
        self.apply(&format!("{who} does {name}"), &input, None)
    }

    /// Mostly what the state allows, and seldom what would end the story at any point.
    fn someone_acts(&mut self) -> Result<()> {
        let (play, is_wild) = (self.play, self.chance(0.15));
        let actions = play.section("actions").filter(|(name, rule)| {
            is_wild || *name == "hold" || lists(&rule["from"], self.world.case.state.as_str())
        });
        let actions = actions.map(|(name, rule)| (name, rule, Verb::Action(name.clone())));
        let is_open = |name: &String| {
            self.world
                .case
                .runtime
                .attempts
                .iter()
                .any(|each| each.step == *name && each.is_pending())
        };
        let tasks = play
            .section("steps")
            .filter(|(name, step)| step["task"].is_object() && (is_wild || is_open(name)));
        let tasks = tasks.map(|(name, step)| (name, &step["task"], Verb::complete(name)));
        actions
            .chain(tasks)
            .choose(&mut self.random)
            .map_or(Ok(()), |(name, rule, verb)| self.act(name, rule, verb))
    }

    fn peer_tells(&mut self) {
        let rules = self
            .play
            .section("events")
            .filter(|(_, rule)| rule["create"].is_null());
        let Some((kind, rule)) = rules.choose(&mut self.random) else {
            return;
        };
        if let Some(link) = rule["link"].as_str() {
            let messages = stand_ins::fact(&self.world, link, kind);
            return self
                .network
                .extend(messages.map(|input| Travelling::ToCase(input.into(), None)));
        }
        let event = self.event(kind, &rule["peer"], None);
        self.network.extend(event);
    }

    fn operator_retries(&mut self) -> Result<()> {
        let Some(attempt) = self
            .world
            .case
            .runtime
            .attempts
            .iter()
            .choose(&mut self.random)
        else {
            return Ok(());
        };
        let retry = Verb::Operate(Intervention::RetryAttempt(attempt.operation), String::new());
        self.apply(
            &format!("retry {}", attempt.operation),
            &World::verb("operator", retry, json!({})),
            None,
        )
    }

    /// Up to a timer's date or well past it. The timer may not have fired by the next input, or the inbox be behind.
    fn time_passes(&mut self) -> Result<()> {
        let overshoot = TimeDelta::seconds(
            *[0, 0, 1, 90, 4000, 100_000]
                .choose(&mut self.random)
                .unwrap(),
        );
        let now = self.world.case.wakes_at().unwrap_or(self.world.now) + overshoot;
        if self.chance(0.2) {
            self.world.now = self.world.now.max(now);
            return Ok(());
        }
        let heard_until = if self.chance(0.2) {
            self.world.now
        } else {
            now
        };
        self.tick(now, heard_until)
    }

    fn tick(&mut self, now: Time, heard_until: Time) -> Result<()> {
        self.world.now = self.world.now.max(now);
        self.apply(
            "tick",
            &Input::Tick(Tick {
                trace: Trace::fresh(),
                heard_until,
            }),
            None,
        )
    }

    fn deliver(&mut self) -> Result<()> {
        let Some(index) = (0..self.network.len()).choose(&mut self.random) else {
            return Ok(());
        };
        let message = self.network.remove(index);
        if let Travelling::ToPeer(asking) | Travelling::ToCase(_, Some(asking)) = &message {
            // The inbox would stop a repeat with the same id. These stand for those with a new one.
            // What passes between cases is neither repeated nor lost.
            let is_with_child = self.play.file["steps"][&asking.step]["case"].is_string();
            if !is_with_child && self.chance(0.2) {
                self.network.push(message.clone());
            } else if !is_with_child && self.chance(0.15) && self.model.outlasts_loss_of(asking) {
                self.log.push(format!("lost: {asking:?}"));
                return Ok(());
            }
        }
        match message {
            Travelling::ToPeer(asking) => self.answer(asking),
            Travelling::ToCase(input, asking) => {
                let what = match &*input {
                    Input::Event(event, _) => format!("hear {}", event.kind),
                    Input::CallResult(result) => format!("{:?}", result.outcome),
                    Input::Command(_) | Input::Tick(_) | Input::Unstorable(_) => String::new(),
                };
                self.apply(&format!("{what} about {asking:?}"), &input, asking.as_ref())?;
            }
        }
        Ok(())
    }

    fn answer(&mut self, asking: Asking) {
        let step = &self.play.file["steps"][&asking.step];
        let leg = if asking.is_undo { &step["undo"] } else { step };
        if step["case"].is_string() {
            let is_willing = !self.chance(0.2);
            let succeeded = self.peers.take(&asking, is_willing);
            let result = self.sample(&asking.step);
            let answer = stand_ins::answer_of_child(&self.world, &asking, succeeded, &result);
            return self
                .network
                .extend(answer.map(|input| Travelling::ToCase(input.into(), Some(asking))));
        }
        let result = |outcome| {
            let (operation, call, tries) = (
                asking.operation,
                asking.message,
                asking.call.unwrap_or_default(),
            );
            Travelling::ToCase(
                Input::CallResult(CallResult {
                    operation,
                    call,
                    tries,
                    outcome,
                    trace: Trace::fresh(),
                })
                .into(),
                Some(asking.clone()),
            )
        };
        let again = |may_have_arrived| {
            result(CallOutcome::TryAgain {
                reason: "a fault".into(),
                may_have_arrived,
                not_before: None,
            })
        };
        if asking.call.is_some() && self.chance(0.15) {
            return self.network.push(again(false));
        }
        let can_refuse = leg["failed"].is_string() || asking.call.is_some();
        let is_willing = !(can_refuse && self.chance(0.2));
        let succeeded = self.peers.take(&asking, is_willing);
        self.log
            .push(format!("the peer says {succeeded} to {asking:?}"));
        if asking.call.is_some() {
            let answer = match (self.chance(0.15), succeeded || leg["failed"].is_string()) {
                (true, _) => again(true),
                (false, true) if let Some(kind) = step["attach"].as_str() => {
                    let letter = json!({
                        "id": uuid::Uuid::new_v4(), "kind": kind, "name": "letter", "media": "application/pdf", "size": 1,
                        "sha256": "", "uploaded_by": CASEWORK, "uploaded_at": self.world.now,
                    });
                    result(CallOutcome::Delivered(
                        serde_json::from_value(letter).unwrap(),
                    ))
                }
                (false, true) => result(CallOutcome::Accepted(self.sample(&asking.step))),
                (false, false) => result(CallOutcome::Refused {
                    status: 422,
                    body: json!({}),
                }),
            };
            self.network.push(answer);
        }
        let reply = leg[if succeeded { "done" } else { "failed" }].as_str();
        let event = reply.and_then(|kind| self.event(kind, &step["peer"], Some(asking.clone())));
        self.network.extend(event);
    }

    fn event(&mut self, kind: &str, peer: &Value, asking: Option<Asking>) -> Option<Travelling> {
        let source = self
            .world
            .config
            .peers
            .get(peer.as_str()?)?
            .source(peer.as_str()?);
        let more = json!({"source": source, "data": self.sample(kind), "causationid": asking.as_ref().map(|asking| asking.message)});
        Some(Travelling::ToCase(
            self.world.event("", kind, more).into(),
            asking,
        ))
    }

    fn apply(&mut self, what: &str, input: &Input, answered: Option<&Asking>) -> Result<()> {
        let known: Vec<OperationId> = self
            .world
            .case
            .runtime
            .attempts
            .iter()
            .map(|attempt| attempt.operation)
            .collect();
        let result = self.world.apply(input);
        let (entries, requests, case) = (
            std::mem::take(&mut self.world.history),
            std::mem::take(&mut self.world.requests),
            &self.world.case,
        );
        let attempts: Vec<_> = case
            .runtime
            .attempts
            .iter()
            .map(|attempt| (&attempt.step, attempt.status))
            .collect();
        self.log.push(format!(
            "{} {what}\n    {result:?} {} {attempts:?}",
            self.world.now, case.state
        ));
        self.seen.extend(
            entries
                .iter()
                .filter_map(|entry| entry.to.as_deref().map(String::from)),
        );
        self.seen
            .extend(attempts.iter().map(|(_, status)| format!("{status:?}")));
        self.seen.extend(
            result
                .ok()
                .flatten()
                .map(|disposition| format!("{:?}", disposition.status)),
        );

        let asking = |attempt: &Attempt, message, call| {
            let (step, operation) = (attempt.step.clone(), attempt.operation);
            Travelling::ToPeer(Asking {
                step,
                operation,
                message,
                is_undo: message != attempt.message,
                call,
            })
        };

        let reactions = case.runtime.attempts.iter().filter(|each| {
            !known.contains(&each.operation) && is_reaction(&self.play.file["steps"][&each.step])
        });
        self.network
            .extend(reactions.map(|attempt| asking(attempt, attempt.message, None)));
        self.network.extend(requests.iter().filter_map(
            |Request {
                 operation,
                 dispatch,
                 ..
             }| {
                Some(asking(
                    case.attempt(*operation)?,
                    dispatch.id,
                    dispatch.route.is_call().then_some(dispatch.tries),
                ))
            },
        ));
        let mut to_children = Vec::new();
        for message in &self.world.case_messages {
            if let Purpose::Open { request, .. }
            | Purpose::AskAgain { request }
            | Purpose::Undo { request, .. } = message.purpose
            {
                let attempt = case
                    .runtime
                    .attempts
                    .iter()
                    .find(|each| each.child == Some(message.to));
                to_children.extend(attempt.map(|attempt| asking(attempt, request, None)));
            }
        }
        self.network.extend(to_children);
        let result = self.model.commit(&entries, case, answered);
        self.world.case_messages.clear();
        self.entries.extend(entries);
        result
    }
}
