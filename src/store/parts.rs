//! Keeps the attempts and links of a case that has many in rows of their own. Otherwise each of a thousand replies
//! would write all thousand attempts again.

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{PartRow, StoreError, weight_of};
use crate::case::{Attempt, Case, Link, RuntimeState, SharedList};
use crate::expr::json::to_text;

/// Up to this many stay in the snapshot.
const FEW_PARTS: usize = 32;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Part<A, L> {
    Attempt(A),
    Link(L),
}

trait Stored: Clone {
    fn id(&self) -> Uuid;
    fn json(&self) -> String;
}

impl Stored for Attempt {
    fn id(&self) -> Uuid {
        self.operation.0
    }

    fn json(&self) -> String {
        to_text(&Part::<_, ()>::Attempt(self))
    }
}

impl Stored for Link {
    fn id(&self) -> Uuid {
        self.id
    }

    fn json(&self) -> String {
        to_text(&Part::<(), _>::Link(self))
    }
}

/// Gives the changed case's `progress` and the rows to write beside it, and notes in the case how it is stored.
pub fn split_parts(before: &Case, case: &mut Case) -> (String, Vec<PartRow>) {
    let is_apart = case.runtime.attempts.len() + case.runtime.links.len() > FEW_PARTS;
    if !is_apart && before.runtime.stored_apart.is_none() {
        return (to_text(&case.runtime), Vec::new());
    }
    let none = RuntimeState::default();
    let stored = if before.runtime.stored_apart.is_some() {
        &before.runtime
    } else {
        &none
    };
    let wanted = if is_apart { &case.runtime } else { &none };
    let mut difference = Difference {
        rows: Vec::new(),
        weight: stored.stored_apart.unwrap_or(0),
        // What a later commit adds comes after all that is there.
        first_position: case.revision << 24,
    };
    difference.add(&stored.attempts, &wanted.attempts);
    difference.add(&stored.links, &wanted.links);

    let runtime = &mut case.runtime;
    runtime.stored_apart = is_apart.then_some(difference.weight);
    if !is_apart {
        return (to_text(runtime), difference.rows);
    }
    let parts = (
        std::mem::take(&mut runtime.attempts),
        std::mem::take(&mut runtime.links),
    );
    let progress = to_text(runtime);
    (runtime.attempts, runtime.links) = parts;
    (progress, difference.rows)
}

struct Difference {
    rows: Vec<PartRow>,
    weight: usize,
    first_position: i64,
}

impl Difference {
    /// Both lists are in the same order, and an unchanged item is shared between them.
    fn add<T: Stored>(&mut self, stored: &SharedList<T>, wanted: &SharedList<T>) {
        let mut wanted = (self.first_position..).zip(wanted.iter()).peekable();
        for old in stored.iter() {
            match wanted.next_if(|(_, new)| std::ptr::eq(*new, old) || new.id() == old.id()) {
                Some((_, new)) if std::ptr::eq(new, old) => continue,
                Some((position, new)) => self.write(position, new),
                None => self.rows.push(PartRow {
                    id: old.id(),
                    position: 0,
                    json: None,
                }),
            }
            self.weight = self.weight.saturating_sub(weight_of(&old.json()));
        }
        for (position, new) in wanted {
            self.write(position, new);
        }
    }

    fn write(&mut self, position: i64, part: &impl Stored) {
        let json = part.json();
        self.weight += weight_of(&json);
        self.rows.push(PartRow {
            id: part.id(),
            position,
            json: Some(json),
        });
    }
}

/// Puts the stored rows, given in their order, back into the case.
pub(super) fn join_parts(runtime: &mut RuntimeState, parts: &[String]) -> Result<(), StoreError> {
    for part in parts {
        match serde_json::from_str(part).map_err(sqlx::Error::decode)? {
            Part::Attempt(attempt) => runtime.attempts.push(attempt),
            Part::Link(link) => runtime.links.push(link),
        }
    }
    Ok(())
}
