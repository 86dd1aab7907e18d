//! Plays a case under its own version and under a candidate, side by side. The first must come out as it is stored, or
//! nothing is said of the second.

use std::sync::Arc;

use itertools::Itertools;
use serde::Serialize;

use super::past::{Past, PastInput, Unknown};
use super::replay::{Effects, Replay, senders};
use crate::calendar::Time;
use crate::case::{AttemptName, CaseState, Recorded};
use crate::definition::{CaseType, Paths};

pub enum Verdict {
    Same,
    /// With the state in which the candidate leaves the case.
    Differs(CaseState, Parting),
    /// With where the two had parted already, if they had.
    Unknown(Unknown, Option<Parting>),
}

/// The first input at which the two differ. It names fields, and quotes no values.
#[derive(Serialize)]
pub struct Parting {
    /// The input's entry in the history. Absent for a timer that only the candidate has.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sequence: Option<i64>,
    pub at: Time,
    pub input: String,
    pub difference: String,
}

struct Comparison<'a> {
    past: &'a Past,
    old: Replay,
    new: Replay,
    /// Every attempt that the case has really made.
    asked: Vec<AttemptName>,
    parting: Option<Parting>,
}

pub fn compare(past: &Past, candidate: &Arc<CaseType>, now: Time) -> Verdict {
    let mut comparison = Comparison {
        past,
        old: Replay::new(past, past.case_type.clone()),
        new: Replay::new(past, candidate.clone()),
        asked: Vec::new(),
        parting: None,
    };
    match (comparison.run(now), comparison.parting) {
        (Err(unknown), parting) => Verdict::Unknown(unknown, parting),
        (Ok(()), None) => Verdict::Same,
        (Ok(()), Some(parting)) => Verdict::Differs(comparison.new.driver.case.state, parting),
    }
}

impl Comparison<'_> {
    fn run(&mut self, now: Time) -> Result<(), Unknown> {
        let past = self.past;
        // The candidate may ask early what the case has asked later, so its own version goes through all of it first.
        self.asked = play_as_stored(past, |_, _| {})?;
        for input in &past.inputs {
            self.fire_own_timers(input.at)?;
            self.check_recorded(input)?;
            let peers = senders(&past.case_type, input);
            let (before, after) = (self.old.play(input, &peers)?, self.new.play(input, &peers)?);
            if let Some(request) = after
                .applied
                .asked
                .iter()
                .find(|request| !before.applied.asked.contains(request))
            {
                return Err(Unknown(format!(
                    "the gate `{}` was never asked this",
                    request.gate
                )));
            }
            self.note(
                Some(input.sequence),
                input.at,
                &input.origin.name,
                &before,
                &after,
            )?;
            if self.new.case().is_unopened() {
                return Ok(());
            }
        }
        self.fire_own_timers(now)
    }

    /// The timers that both have fire when the history says that they did.
    fn fire_own_timers(&mut self, until: Time) -> Result<(), Unknown> {
        while let Some(due) = self
            .new
            .dates()
            .filter(|due| *due <= until && !self.old.dates().contains(due))
            .min()
        {
            let effects = self.new.tick_at(due)?;
            self.note(None, due, "a timer", &Effects::default(), &effects)?;
        }
        Ok(())
    }

    /// Refuses an input of which the candidate reads more than was kept.
    fn check_recorded(&self, input: &PastInput) -> Result<(), Unknown> {
        let (old, new) = (
            &self.past.case_type.recording,
            &self.new.driver.case_type.recording,
        );
        let check = |what: &str, kept: &Paths, wanted: &Paths| match kept.lacks(wanted) {
            Some(path) => Err(Unknown(format!(
                "the candidate reads `{}` of {what}, which the history has not kept",
                path.strip_prefix(&["data".to_owned()])
                    .filter(|field| !field.is_empty())
                    .unwrap_or(path)
                    .join(".")
            ))),
            None => Ok(()),
        };
        let of_step = |name: &AttemptName| {
            check(
                &format!("the answer to `{}`", name.step),
                old.step(&name.step),
                new.step(&name.step),
            )
        };
        match &input.recorded {
            Recorded::Command(command) => {
                check(
                    "the actor's claims",
                    &old.claims,
                    new.claims_read_by(&input.origin.name),
                )?;
                command.gates.keys().try_for_each(|gate| {
                    check(
                        &format!("the gate `{gate}`"),
                        old.gate(gate),
                        new.gate(gate),
                    )
                })
            }
            Recorded::Event(event) => match &event.answers {
                Some(name) => of_step(name),
                None => check(
                    &format!("`{}`", input.origin.name),
                    old.event(&input.origin.name),
                    new.event(&input.origin.name),
                ),
            },
            Recorded::Call(call) => of_step(&call.answers),
            Recorded::Tick(_) => Ok(()),
        }
    }

    fn note(
        &mut self,
        sequence: Option<i64>,
        at: Time,
        input: &str,
        before: &Effects,
        after: &Effects,
    ) -> Result<(), Unknown> {
        if self.parting.is_none() {
            self.parting = self.difference(before, after).map(|difference| Parting {
                sequence,
                at,
                input: input.into(),
                difference,
            });
        }
        let mut awaited = self
            .new
            .case()
            .runtime
            .attempts
            .iter()
            .filter(|attempt| attempt.awaited && attempt.is_pending());
        match awaited.find(|attempt| !self.asked.iter().any(|name| name.names(attempt))) {
            Some(attempt) => Err(Unknown(format!(
                "the candidate waits for {}, which was never asked",
                attempt.label()
            ))),
            None => Ok(()),
        }
    }

    fn difference(&self, before: &Effects, after: &Effects) -> Option<String> {
        let (old, new) = (self.old.case(), self.new.case());
        let fields = old
            .data
            .as_object()
            .into_iter()
            .chain(new.data.as_object())
            .flat_map(|fields| fields.keys());
        let fields = fields
            .unique()
            .filter(|name| old.data[*name] != new.data[*name])
            .join("`, `");
        let only_in = |one: &Effects, other: &Effects| {
            one.sent
                .iter()
                .find(|message| !other.sent.contains(message))
                .map(|(kind, _)| kind.clone())
        };
        if let Some(refusal) = &after.applied.refusal {
            Some(format!("it is refused: {refusal}"))
        } else if new.needs_attention() && !old.needs_attention() {
            Some("the case needs attention, as when a rule fails".into())
        } else if old.state != new.state {
            Some(format!(
                "the case is in `{}`, and not in `{}`",
                new.state, old.state
            ))
        } else if !fields.is_empty() {
            Some(format!("the data differs in `{fields}`"))
        } else if !new.is_held_like(&old.assignee, &old.runtime.team) {
            Some("someone else holds the case".into())
        } else if let Some(kind) = only_in(after, before).or_else(|| only_in(before, after)) {
            Some(format!("what it sends differs: {kind}"))
        } else {
            (old.earliest_deadline() != new.earliest_deadline())
                .then(|| "a deadline has another date".into())
        }
    }
}

/// Plays the case under its own version, and shows `watch` what each input has done. Gives the attempts that it makes.
pub(super) fn play_as_stored(
    past: &Past,
    mut watch: impl FnMut(&Effects, &Replay),
) -> Result<Vec<AttemptName>, Unknown> {
    let unlike = |what: String| {
        Unknown(format!(
            "its own version no longer plays it as it is stored, {what}; a setting, a calendar or a right may have changed"
        ))
    };
    let mut replay = Replay::new(past, past.case_type.clone());
    let mut asked = Vec::new();
    for input in &past.inputs {
        let effects = replay.play(input, &senders(&past.case_type, input))?;
        if effects.entered != input.entered || effects.applied.refusal.is_some() {
            return Err(unlike(format!("at entry {}", input.sequence)));
        }
        for attempt in replay
            .case()
            .runtime
            .attempts
            .iter()
            .filter(|attempt| attempt.is_pending())
        {
            if !asked.iter().any(|name: &AttemptName| name.names(attempt)) {
                asked.push(AttemptName::of(attempt));
            }
        }
        watch(&effects, &replay);
    }
    if replay.case().data != past.case.data {
        return Err(unlike("in its data".into()));
    }
    Ok(asked)
}
