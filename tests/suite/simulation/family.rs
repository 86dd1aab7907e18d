//! Seeded histories of many cases that open, undo, link to and hear each other, while their messages are delayed.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;

use anyhow::{Result, ensure};
use casework::case::{Case, *};
use casework::definition::CaseType;
use rand::rngs::StdRng;
use rand::seq::{IndexedRandom, IteratorRandom};
use rand::{RngExt, SeedableRng};
use uuid::Uuid;

use super::{assert_seen, generator, seeds};
use crate::support::*;

const HISTORIES: u64 = 300;
const MOVES: usize = 120;
/// A type that opens its own kind can have very many descendants. Beyond this many cases, opening one fails.
const MAX_CASES: usize = 12;

/// A generated type whose steps open its own kind, and whose cases link to each other.
fn family_type(random: &mut StdRng) -> Option<(String, Arc<CaseType>)> {
    let mut file = generator::case_type(random);
    file["states"]["cancelled"] = json!({"final": true});
    file["actions"]["cancel"] = json!({"from": *[json!("any"), json!(["s0"])].choose(random)?, "roles": ["officer"], "to": "cancelled"});
    file["access"]["work"] = json!(["officer"]);
    file["links"] = json!({"friend": {"type": "generated", "back": "friend_of", "many": random.random_bool(0.5)}});
    let link = ["friend", "friend_of", "parent"].choose(random)?;
    file["events"]["case.generated.state.s1"] =
        json!({"link": link, "from": ["s0"], "emit": {"generated.heard": {}}, "late": "ignore"});
    for step in file["steps"]
        .as_object_mut()?
        .values_mut()
        .filter(|step| step["case"].is_string())
    {
        step["failed"] = json!(["cancelled"]);
    }
    let case_type = case_type(&file.to_string()).ok()?;
    let has_children = case_type.relations().any(|relation| relation.opens_child);
    has_children.then(|| (file.to_string(), case_type))
}

struct Family {
    random: StdRng,
    unopened: World,
    cases: BTreeMap<CaseId, World>,
    /// As in the inbox, a case gets its messages in the order of their ids.
    inbox: BTreeMap<(CaseId, MessageId), (OtherCase, CaseMessage)>,
    /// The parent and the request that each child was opened for.
    opened: HashSet<(CaseId, MessageId)>,
    seen: BTreeSet<String>,
    log: Vec<String>,
}

impl Family {
    fn new_world(&self, id: CaseId) -> World {
        let mut world = self.unopened.clone();
        (world.case.id, world.case.number) = (id, format!("X-{}", self.cases.len() + 1));
        world
    }

    /// Gives what became of the input, if it was a message.
    fn apply(&mut self, mut world: World, what: &str, input: &Input) -> Option<Disposition> {
        let result = world.apply(input);
        let status = result
            .as_ref()
            .map(|disposition| disposition.as_ref().map(|each| each.status));
        if status != Ok(Some(MessageStatus::Ignored)) {
            self.log.push(format!(
                "{} {what}: {status:?} {}",
                world.case.number, world.case.state
            ));
        }
        self.keep(world);
        result.ok().flatten()
    }

    fn keep(&mut self, mut world: World) {
        for message in std::mem::take(&mut world.case_messages) {
            self.inbox.insert(
                (message.to, message.id),
                (OtherCase::from(&world.case), message),
            );
        }
        self.seen
            .extend(world.fact_types().into_iter().map(String::from));
        (world.history, world.requests) = Default::default();
        if !world.case.is_unopened() {
            self.cases.insert(world.case.id, world);
        }
    }

    fn someone_acts(&mut self) {
        let Some(mut world) = self.cases.values().choose(&mut self.random).cloned() else {
            return;
        };
        let other = self
            .cases
            .values()
            .choose(&mut self.random)
            .map(|other| OtherCase::from(&other.case));
        let verb = match self.random.random_range(0..12) {
            0..2 => Verb::Link,
            2 => Verb::Unlink,
            3 => Verb::Operate(Intervention::Erase, String::new()),
            4 => {
                world.wait("11m");
                return self.keep(world);
            }
            _ => {
                let possible =
                    actions_in_state(&world.case_type, &world.case).choose(&mut self.random);
                Verb::Action(possible.map(|(name, _)| name.clone()).unwrap_or_default())
            }
        };
        let what = format!("{verb:?}");
        let mut input = World::verb("officer", verb, json!({}));
        if let Input::Command(command) = &mut input {
            command.links = vec![WantedLink {
                name: "friend".into(),
                written: String::new(),
                found: other,
                is_visible: true,
            }];
        }
        self.apply(world, &what, &input);
    }

    fn deliver(&mut self) -> Result<()> {
        let Some(&(to, _)) = self.inbox.keys().choose(&mut self.random) else {
            return Ok(());
        };
        let first = *self.inbox.keys().find(|(case, _)| *case == to).unwrap();
        let (sender, message) = self.inbox.remove(&first).unwrap();
        self.seen.insert(message.purpose.event_type());
        let existed = self.cases.contains_key(&to);
        let world = self
            .cases
            .get(&to)
            .cloned()
            .unwrap_or_else(|| self.new_world(to));
        let may_open =
            matches!(message.purpose, Purpose::Open { .. }) && self.cases.len() < MAX_CASES;
        let mut disposition = None;
        if existed || may_open {
            let input = world.message(&sender, message.purpose.clone(), &message.data.parse());
            disposition = self.apply(
                world,
                &format!("{:?} from {}", message.purpose, sender.number),
                &input,
            );
        }
        if !self.cases.contains_key(&to) {
            let disposition = disposition.unwrap_or(Disposition::rejected("there are too many"));
            if let Some((purpose, data)) = answer_for_absent_child(&message.purpose, &disposition) {
                let answer = CaseMessage {
                    id: message.id,
                    to: sender.id,
                    purpose,
                    data,
                    trace: message.trace,
                };
                self.inbox.insert(
                    (answer.to, answer.id),
                    (OtherCase { id: to, ..sender }, answer),
                );
            }
        } else if !existed && let Purpose::Open { request, .. } = message.purpose {
            ensure!(
                self.opened.insert((sender.id, request)),
                "a child is opened twice"
            );
        }
        Ok(())
    }

    fn run(&mut self) -> Result<()> {
        for n in 1..=2 {
            let world = self.new_world(CaseId(Uuid::from_u128(n)));
            self.apply(
                world,
                "create",
                &World::command("officer", "create", json!({})),
            );
        }
        for _ in 0..MOVES {
            if self.random.random_bool(0.35) {
                self.someone_acts()
            } else {
                self.deliver()?
            }
        }
        for _ in 0..20 * MOVES {
            self.deliver()?;
        }
        // A `failed` that opens a child again never rests.
        if self.inbox.is_empty() {
            for world in self.cases.values() {
                self.check_links(&world.case)?;
                self.check_children(world)?;
                self.check_parent(&world.case)?;
            }
        }
        Ok(())
    }

    fn check_links(&self, case: &Case) -> Result<()> {
        ensure!(
            case.runtime.links.is_empty() || !case.runtime.erased,
            "{} is erased, and has links",
            case.number
        );
        for link in &case.runtime.links {
            let other_end = self.cases[&link.case.id].case.link_to(&link.back, case.id);
            ensure!(
                other_end.is_some_and(|end| end.is_owner != link.is_owner),
                "{link:?} of {} has one end only",
                case.number
            );
        }
        Ok(())
    }

    /// The parent's word on each child is true, or it needs attention.
    fn check_children(&self, world: &World) -> Result<()> {
        let case = &world.case;
        for attempt in case
            .runtime
            .attempts
            .iter()
            .filter(|attempt| attempt.child.is_some())
        {
            let child = attempt.child.and_then(|id| self.cases.get(&id));
            let status = child.map(|child| child.case.runtime.parent.clone().unwrap().status);
            let is_flagged = case.needs_attention();
            let is_right = match attempt.status {
                _ if attempt.is_queued() => {
                    is_flagged || case.runtime.attempts.iter().any(Attempt::is_in_the_way)
                }
                AttemptStatus::Pending => status == Some(ChildStatus::Working) || is_flagged,
                AttemptStatus::Done => matches!(status, Some(ChildStatus::Answered(_))),
                AttemptStatus::Failed | AttemptStatus::Undone => {
                    status != Some(ChildStatus::Working)
                }
                AttemptStatus::Abandoned => {
                    child.is_none() || world.case_type.steps[&attempt.step].undo().is_none()
                }
                AttemptStatus::Undoing => false,
                AttemptStatus::Stuck => is_flagged,
            };
            ensure!(
                is_right,
                "{} has {} as {:?}, and its child is {status:?}",
                case.number,
                attempt.label(),
                attempt.status
            );
        }
        Ok(())
    }

    fn check_parent(&self, case: &Case) -> Result<()> {
        let Some(parent) = &case.runtime.parent else {
            return Ok(());
        };
        let is_erased = case.runtime.erased || self.cases[&parent.id].case.runtime.erased;
        ensure!(
            is_erased || case.link_to("parent", parent.id).is_some(),
            "{} is an orphan",
            case.number
        );
        Ok(())
    }
}

#[test]
fn cases_that_belong_together_agree_once_their_messages_have_arrived() {
    let mut seen = BTreeSet::new();
    for seed in seeds(HISTORIES) {
        let mut random = StdRng::seed_from_u64(seed);
        let (source, case_type) = std::iter::repeat_with(|| family_type(&mut random))
            .take(1000)
            .flatten()
            .next()
            .expect("no draft is valid");
        let (cases, inbox, opened, log) = Default::default();
        let mut family = Family {
            random,
            unopened: World::unopened(case_type),
            cases,
            inbox,
            opened,
            seen,
            log,
        };
        if let Err(fault) = family.run() {
            panic!("{source}\n{}\nSEED={seed}: {fault}", family.log.join("\n"));
        }
        seen = family.seen;
    }
    let purposes = [
        "link",
        "unlink",
        "open",
        "closed",
        "not_opened",
        "undo",
        "undone",
        "not_undone",
    ];
    let purposes = purposes.map(|purpose| format!("casework.case.{purpose}"));
    assert_seen(&seen, &purposes.each_ref().map(String::as_str));
    assert_seen(&seen, &["generated.heard", "case.generated.erased"]);
}
