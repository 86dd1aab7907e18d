//! Compares what callers were told, what the subscriber received, what the peers did, and what is stored.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ops::Range;
use std::time::{Duration, Instant};

use casework::calendar::Time;
use itertools::Itertools;
use serde_json::Value;
use uuid::Uuid;

use crate::callers::{Callers, Told};
use crate::households::Households;
use crate::peers::{Peers, Records};
use crate::system::System;

/// A reply that was confirmed this close to a deletion of the inbox queue may have been in it.
const IN_THE_QUEUE: Duration = Duration::from_secs(5);

struct Stored {
    states: HashMap<Uuid, String>,
    /// By case, in order.
    history: Vec<(Uuid, Value)>,
    messages: HashSet<String>,
    references: HashSet<String>,
}

/// Examples of each kind of breach.
#[derive(Default)]
pub struct Findings(BTreeMap<&'static str, Vec<String>>);

impl Findings {
    pub fn check(&mut self, kind: &'static str, holds: bool, what: impl FnOnce() -> String) {
        let breaches = self.0.entry(kind).or_default();
        if !holds {
            breaches.push(what());
        }
    }
}

pub async fn until_at_rest(system: &System) -> anyhow::Result<()> {
    let busy = "select from outbox union all select from cases where wake_at is not null
        union all select from inbox where status = 'pending' limit 1";
    let mut calm = 0;
    // For longer than the slowest peer dawdles.
    while calm < 7 {
        let queues = system
            .rabbitmq
            .control(&["list_queues", "--silent", "messages"])
            .await?;
        let is_calm = queues.lines().all(|count| count == "0")
            && sqlx::query(busy)
                .fetch_optional(&system.database)
                .await?
                .is_none();
        calm = if is_calm { calm + 1 } else { 0 };
        tokio::time::sleep(Duration::from_millis(500)).await;
    }
    Ok(())
}

pub async fn report(
    system: &System,
    callers: &Callers,
    peers: &Peers,
    outages: &[Range<Instant>],
) -> anyhow::Result<()> {
    let database = &system.database;
    let stored = Stored {
        states: sqlx::query_as("select id, state from cases where type = 'licence'")
            .fetch_all(database)
            .await?
            .into_iter()
            .collect(),
        history: sqlx::query_as("select case_id, entry from history where case_id in (select id from cases where type = 'licence') order by case_id, sequence")
            .fetch_all(database)
            .await?,
        references: sqlx::query_scalar("select reference from cases where reference is not null").fetch_all(database).await?.into_iter().collect(),
messages: sqlx::query_scalar("select event_id from inbox where event_id is not null")
            .fetch_all(database)
            .await?
            .into_iter()
            .collect(),
    };
    let tallies = "select state from (select state, cases from case_tallies union all select state, -1 from cases) t
        group by state having sum(cases) <> 0";
    let miscounted: Vec<String> = sqlx::query_scalar(tallies).fetch_all(database).await?;
    let mut verify = tokio::process::Command::new(env!("CARGO_BIN_EXE_casework"));
    verify
        .arg("verify")
        .current_dir(system.folder.join("."))
        .env("DATABASE_URL", system.postgres.url("postgres"));
    let verified = verify.output().await?;
    let households = Households::read(system).await?;

    let (told, records) = (callers.told.lock(), peers.records.lock());
    let mut findings = Findings::default();
    errors(callers, outages, &mut findings);
    timeouts(&records, &stored, &mut findings);
    commands(&told, &stored, &mut findings);
    messages(&records, &stored, &mut findings);
    facts(&records, &stored, &mut findings);
    effects(&records, &stored, &mut findings);
    households.audit(&records, &mut findings);
    findings.check("unsound", verified.status.success(), || {
        String::from_utf8_lossy(&verified.stdout).into()
    });
    findings.check("unsound", miscounted.is_empty(), || {
        format!("the counts of {miscounted:?} are off")
    });

    let in_doubt = told.iter().filter(|told| told.was_in_doubt).count();
    let facts: usize = records.facts.values().map(Vec::len).sum();
    let undone = records
        .effects
        .values()
        .filter(|(.., stands)| !stands)
        .count();
    println!(
        "{} cases; {} commands, {in_doubt} of them repeated",
        stored.states.len(),
        told.len()
    );
    println!(
        "{facts} facts, and {} repeats; {} replies",
        records.repeated_facts,
        records.confirmed.len()
    );
    println!(
        "{} payments and registrations, {undone} of them refused or undone",
        records.effects.len()
    );
    for (kind, breaches) in &findings.0 {
        println!("{kind}: {}", breaches.len());
        for breach in breaches.iter().take(3) {
            println!("  {breach}");
        }
    }
    anyhow::ensure!(
        findings.0.values().all(Vec::is_empty),
        "the audit has failed"
    );
    Ok(())
}

impl Stored {
    /// The entries of this cause, by what the pointer finds in their origin.
    fn by(&self, cause: &str, pointer: &str) -> HashMap<&str, Vec<&(Uuid, Value)>> {
        let wanted = self
            .history
            .iter()
            .filter(|(_, entry)| entry["origin"]["cause"] == cause && entry["refused"].is_null());
        wanted.into_group_map_by(|(_, entry)| {
            entry["origin"]
                .pointer(pointer)
                .and_then(Value::as_str)
                .unwrap_or_default()
        })
    }
}

/// The entries of one commit share their time.
fn commits(entries: &[&(Uuid, Value)]) -> usize {
    entries
        .iter()
        .map(|(case, entry)| (case, &entry["at"]))
        .unique()
        .count()
}

fn commands(told: &[Told], stored: &Stored, findings: &mut Findings) {
    let mut by_key = stored.by("action", "/trace/correlationId");
    for Told {
        key,
        case,
        is_accepted,
        became,
        ..
    } in told
    {
        let entries = by_key.remove(key.as_str()).unwrap_or_default();
        let is_stored = entries.iter().any(|(of, _)| Some(*of) == *case);
        findings.check("lost", is_stored || !is_accepted, || {
            format!("the command {key} was accepted, and is not stored")
        });
        findings.check("doubled", commits(&entries) <= 1, || {
            format!("the command {key} was carried out twice")
        });
        findings.check("untrue", *is_accepted || entries.is_empty(), || {
            format!("the command {key} was refused, and is stored")
        });
        let is_as_told =
            became
                .as_ref()
                .zip(entries.last())
                .is_none_or(|((state, version), (_, entry))| {
                    entry["version"] == *version
                        && entry["to"].as_str().or(entry["from"].as_str()) == Some(state)
                });
        findings.check("untrue", is_as_told, || {
            format!("the command {key} was answered with {became:?}")
        });
    }
    for (case, entries) in &stored.history.iter().chunk_by(|(case, _)| *case) {
        let mut state = &Value::Null;
        for (sequence, (_, entry)) in (1..).zip(entries) {
            let follows = entry["sequence"] == sequence && entry["from"] == *state;
            findings.check("unsound", follows, || {
                format!("the history of {case} breaks at {sequence}")
            });
            state = if entry["to"].is_null() {
                state
            } else {
                &entry["to"]
            };
        }
        let is_there = stored.states.get(&case).map(String::as_str) == state.as_str();
        findings.check("lost", is_there, || {
            format!("{case} is not in {state}, where its history ends")
        });
    }
}

fn errors(callers: &Callers, outages: &[Range<Instant>], findings: &mut Findings) {
    findings.0.entry("errors outside an outage").or_default();
    for (time, error) in callers.errors.lock().iter() {
        let overlaps = |outage: &Range<Instant>| time.start < outage.end && outage.start < time.end;
        findings.check(
            "errors outside an outage",
            outages.iter().any(overlaps),
            || error.clone(),
        );
    }
}

/// A state must not time out if its replies were with the broker in time.
fn timeouts(records: &Records, stored: &Stored, findings: &mut Findings) {
    findings.0.entry("timed out wrongly").or_default();
    let moves = stored
        .history
        .iter()
        .filter(|(_, entry)| !entry["to"].is_null());
    for ((_, entered), (case, left)) in moves.tuple_windows() {
        let at = entered["at"]
            .as_str()
            .and_then(|at| at.parse::<Time>().ok());
        let answered = at.and_then(|at| records.answered_in_time.get(&(*case, at)));
        if let Some(answered) = answered
            && !may_have_been_deleted(records, *answered)
        {
            findings.check(
                "timed out wrongly",
                left["origin"]["name"] != "timeout",
                || format!("{case} in {}, entered at {}", entered["to"], entered["at"]),
            );
        }
    }
}

fn may_have_been_deleted(records: &Records, confirmed: Instant) -> bool {
    let is_close =
        |deletion: &Instant| confirmed.max(*deletion) - confirmed.min(*deletion) < IN_THE_QUEUE;
    records.inbox_deletions.iter().any(is_close)
}

fn messages(records: &Records, stored: &Stored, findings: &mut Findings) {
    for (id, at) in &records.confirmed {
        findings.check(
            "lost",
            may_have_been_deleted(records, *at) || stored.messages.contains(id),
            || format!("the reply {id} is not stored"),
        );
    }
    for id in &records.openings {
        findings.check("lost", stored.references.contains(id), || {
            format!("the event {id} opened no case")
        });
    }
    for (id, entries) in stored.by("message", "/causation_id") {
        findings.check("doubled", commits(&entries) == 1, || {
            format!("the reply {id} was taken twice")
        });
    }
}

fn facts(records: &Records, stored: &Stored, findings: &mut Findings) {
    let of_entries = stored.history.iter().flat_map(|(case, entry)| {
        let facts = entry["content"]["facts"].as_array().into_iter().flatten();
        facts.filter_map(|fact| Some((*case, fact["id"].as_str()?.parse::<Uuid>().ok()?)))
    });
    let mut published: HashSet<(Uuid, Uuid)> = of_entries.collect();
    for (case, heard) in &records.facts {
        let is_in_order = (1..)
            .zip(heard)
            .all(|(expected, (sequence, _))| *sequence == expected);
        findings.check("out of order", is_in_order, || {
            format!("{case}: {:?}", heard.iter().map(|(at, _)| at).collect_vec())
        });
        for (_, id) in heard {
            findings.check("untrue", published.remove(&(*case, *id)), || {
                format!("the fact {id} is not in the history of {case}")
            });
        }
    }
    for (case, id) in published {
        findings.check("lost", false, || {
            format!("the fact {id} of {case} never came")
        });
    }
}

/// An active licence has one payment and one registration. Any other has neither.
fn effects(records: &Records, stored: &Stored, findings: &mut Findings) {
    let standing = records
        .effects
        .values()
        .filter(|(.., stands)| *stands)
        .map(|(case, peer, _)| (*case, *peer))
        .counts();
    for ((case, state), peer) in stored
        .states
        .iter()
        .cartesian_product(["payments", "ledger"])
    {
        let (has, due) = (
            standing.get(&(*case, peer)).copied().unwrap_or(0),
            usize::from(state == "active"),
        );
        findings.check("left standing", has <= due, || {
            format!("{case} is {state}, and has {has} at {peer}")
        });
        findings.check("untrue", has >= due, || {
            format!("{case} is active, and has nothing at {peer}")
        });
    }
}
