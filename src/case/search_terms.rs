//! What lists find a case by: the values of its `search` fields, the words of those and of its
//! reference, its team, its open tasks, and who did its tasks.

use std::collections::BTreeSet;

use chrono::{DateTime, SecondsFormat};
use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::calendar::Time;
use crate::case::Case;
use crate::case::search_words::{fold, indexed_words};
use crate::definition::CaseType;

/// These stand where a data field's name would, and no field can have them.
const WORDS: &str = "\u{1}word";
const TASKS: &str = "\u{1}task";
const TAKEN_TASKS: &str = "\u{1}taken";
const TEAM: &str = "\u{1}team";
const AWAITS_REPLY: &str = "\u{1}reply";
const DONE_TASKS: &str = "\u{1}done";
/// Longer text is cut, and gets a digest. PostgreSQL's index entries hold about 2,700 bytes.
const MAX_BYTES: usize = 400;

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct SearchTerm {
    pub field: String,
    /// Sorts, as bytes, the way that the values do. Its first letter is its kind: `n` for a number,
    /// `d` for an instant and `t` for text.
    pub key: String,
}

impl SearchTerm {
    fn new(field: &str, kind: char, text: &str) -> Self {
        let (start, rest) = text.split_at(text.floor_char_boundary(MAX_BYTES));
        let mut key = format!("{kind}{start}");
        if !rest.is_empty() {
            key.push_str(&hex::encode(Sha256::digest(text)));
        }
        Self {
            field: field.into(),
            key,
        }
    }

    /// Text sorts as it is folded, so that "apple" comes before "Zebra". Its own spelling follows,
    /// so that only the same text is equal. A time with an offset is its instant, however it is written.
    pub fn text(field: &str, text: &str) -> Self {
        if let Ok(time) = DateTime::parse_from_rfc3339(text) {
            return Self::instant(field, time.to_utc());
        }
        let folded = fold(text);
        if folded == text {
            Self::new(field, 't', text)
        } else {
            Self::new(field, 't', &format!("{folded}\u{1}{text}"))
        }
    }

    /// The first and the last term of all spellings of this text.
    pub fn spellings(field: &str, text: &str) -> (Self, Self) {
        if DateTime::parse_from_rfc3339(text).is_ok() {
            return (Self::text(field, text), Self::text(field, text));
        }
        let folded = fold(text);
        (
            Self::new(field, 't', &folded),
            Self::new(field, 't', &format!("{folded}\u{2}")),
        )
    }

    pub fn instant(field: &str, time: Time) -> Self {
        Self::new(
            field,
            'd',
            &time.to_rfc3339_opts(SecondsFormat::Micros, true),
        )
    }

    pub fn number(field: &str, number: &serde_json::Number) -> Self {
        // Adding zero turns -0 into 0. With its bits flipped, a double sorts as an unsigned integer.
        let bits = (number.as_f64().unwrap_or_default() + 0.0).to_bits();
        let ordered = if bits >> 63 == 0 {
            bits | 1 << 63
        } else {
            !bits
        };
        let mut key = format!("{ordered:016x}");
        // Large integers can share a double, so their own digits follow.
        if let Some(whole) = number.as_i128()
            && whole.unsigned_abs() > 1 << 53
        {
            key.push_str(&whole.to_string());
        }
        Self::new(field, 'n', &key)
    }

    /// The term of a scalar, or of each scalar in a list.
    pub fn of_value<'a>(field: &'a str, value: &'a Value) -> impl Iterator<Item = Self> + 'a {
        scalars(value).filter_map(move |scalar| match scalar {
            Value::String(text) => Some(Self::text(field, text)),
            Value::Bool(flag) => Some(Self::text(field, &flag.to_string())),
            Value::Number(number) => Some(Self::number(field, number)),
            _ => None,
        })
    }

    /// The ends of the range that holds every term of its field and kind.
    pub fn ends(&self) -> (Self, Self) {
        let kind = self.key.chars().next().unwrap_or_default();
        (
            Self::new(&self.field, kind, ""),
            Self::new(&self.field, kind, &char::MAX.to_string()),
        )
    }

    pub fn word(word: &str) -> Self {
        Self::new(WORDS, 't', word)
    }

    pub fn team(team: &str) -> Self {
        Self::new(TEAM, 't', team)
    }

    pub fn awaits_reply() -> Self {
        Self::new(AWAITS_REPLY, 't', "")
    }

    /// Of an open task that someone holds.
    pub fn task_taken(step: &str) -> Self {
        Self::new(TAKEN_TASKS, 't', step)
    }

    pub fn task_held(step: &str, person: &str) -> Self {
        Self::new(TAKEN_TASKS, 't', &format!("{step}\u{1}{person}"))
    }

    /// Of an open task that no one holds.
    pub fn task(step: &str) -> Self {
        Self::new(TASKS, 't', step)
    }

    pub fn task_done(step: &str, person: &str) -> Self {
        Self::new(DONE_TASKS, 't', &format!("{step}\u{1}{person}"))
    }

    /// A word that no case has.
    pub fn nothing() -> Self {
        Self::word("")
    }

    /// Whether the case has this term of a field or a task.
    pub fn is_of(&self, case: &Case) -> bool {
        match self.field.as_str() {
            TASKS | TAKEN_TASKS => open_tasks(case).any(|term| term == *self),
            DONE_TASKS => done_tasks(case, case.runtime.performed.keys()).any(|term| term == *self),
            field => Self::of_value(field, &case.data[field]).any(|term| term == *self),
        }
    }
}

fn open_tasks(case: &Case) -> impl Iterator<Item = SearchTerm> {
    case.open_tasks()
        .flat_map(|attempt| match attempt.assignee() {
            Some(person) => vec![
                SearchTerm::task_taken(&attempt.step),
                SearchTerm::task_held(&attempt.step, person),
            ],
            None => vec![SearchTerm::task(&attempt.step)],
        })
}

fn done_tasks<'a>(
    case: &'a Case,
    steps: impl Iterator<Item = &'a String>,
) -> impl Iterator<Item = SearchTerm> {
    steps.flat_map(|step| {
        let people = case.runtime.performed.get(step).into_iter().flatten();
        people.map(|person| SearchTerm::task_done(step, person))
    })
}

fn scalars(value: &Value) -> std::slice::Iter<'_, Value> {
    match value {
        Value::Array(items) => items.iter(),
        single => std::slice::from_ref(single).iter(),
    }
}

/// The fingerprint under which the case's terms are made. A case with nothing to index has none.
pub fn index_fingerprint<'a>(case_type: &'a CaseType, case: &Case) -> Option<&'a str> {
    let has_names = case.reference.is_some() || case.runtime.imported;
    (has_names || !case_type.index.is_empty()).then_some(&case_type.index.fingerprint)
}

pub fn terms(case_type: &CaseType, case: &Case) -> BTreeSet<SearchTerm> {
    let mut terms = BTreeSet::new();
    let mut texts = Vec::from_iter(case.reference.as_deref());
    // casework's own numbers are found without terms, since their form is known.
    if case.runtime.imported {
        texts.push(&case.number);
    }
    for field in &case_type.index.fields {
        let value = &case.data[&field.name];
        terms.extend(SearchTerm::of_value(&field.name, value));
        if field.has_words {
            texts.extend(scalars(value).filter_map(Value::as_str));
        }
    }
    terms.extend(
        texts
            .into_iter()
            .flat_map(indexed_words)
            .map(|word| SearchTerm::word(&word)),
    );
    terms.extend(case.runtime.team.as_deref().map(SearchTerm::team));
    terms.extend(case.awaits_reply().then(SearchTerm::awaits_reply));
    terms.extend(open_tasks(case));
    terms.extend(done_tasks(case, case_type.index.done_tasks.iter()));
    terms
}
