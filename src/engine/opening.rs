//! A case about to be opened: its number and reference, and the events that were held for them.

use uuid::Uuid;

use super::numbers::Number;
use super::{Engine, Failure, reference_name};
use crate::case::{Case, CaseId, Change, Disposition, Event, MessageStatus};
use crate::definition::CaseType;
use crate::store::{NameClaim, Settlement, Write};

pub struct Opening<'a> {
    engine: &'a Engine,
    case_type: &'a CaseType,
    id: CaseId,
    tenant: &'a str,
    creator: &'a str,
    reference: Option<&'a str>,
    number: Number,
    /// The revisions of the number's and the reference's name. At first both are taken to be unheard of.
    seen: [i32; 2],
    held: Vec<Event>,
}

impl<'a> Opening<'a> {
    pub async fn new(
        engine: &'a Engine,
        case_type: &'a CaseType,
        tenant: &'a str,
        creator: &'a str,
        reference: Option<&'a str>,
    ) -> Result<Self, Failure> {
        let number = engine.numbers.take(&case_type.prefix(), &engine.store).await?;
        let id = CaseId(Uuid::now_v7());
        Ok(Self { engine, case_type, id, tenant, creator, reference, number, seen: [0; 2], held: Vec::new() })
    }

    pub fn case(&self) -> Case {
        let now = self.engine.clock.now();
        let mut case =
            Case::unopened(self.case_type, self.id, self.number.text.clone(), self.tenant, self.creator, now);
        case.reference = self.reference.map(str::to_owned);
        case.progress.held.clone_from(&self.held);
        case
    }

    fn names(&self) -> impl Iterator<Item = String> + use<> {
        let reference = self.reference.map(|reference| reference_name(&self.case_type.name, reference));
        [self.number.text.clone()].into_iter().chain(reference)
    }

    pub fn rows_of(&self, change: Change, unopened: &Case) -> Write {
        let adopt = |event: &Event| Settlement {
            id: event.record,
            case: Some(self.id),
            disposition: Disposition::new(MessageStatus::Held, "it came before its case"),
        };
        let still_held: Vec<Settlement> = change.case.progress.held.iter().map(adopt).collect();
        let mut write = self.engine.rows_of(change, unopened);
        write.settlements.extend(still_held);
        let claim = |(name, seen)| NameClaim { tenant: self.tenant.into(), name, seen, case: Some(self.id) };
        write.names = self.names().zip(self.seen).map(claim).collect();
        write
    }

    /// Reads what the names stand for by now.
    pub async fn look_again(&mut self) -> Result<(), Failure> {
        let mut session = self.engine.store.session();
        self.held.clear();
        let mut number_is_taken = false;
        for (name, seen) in self.names().zip(&mut self.seen) {
            // The revision first: an event held after this read then makes the commit lose.
            let known = session.name(self.tenant, &name).await?;
            if known.case.is_some() && name != self.number.text {
                return Err(Failure::DuplicateReference);
            }
            number_is_taken |= known.case.is_some();
            if known.case.is_none() && known.revision > 0 {
                *seen = known.revision;
                self.held.extend(session.held_for(self.tenant, &name).await?);
            }
        }
        self.held.sort_by_key(|event| event.record);
        if number_is_taken {
            // As after a restored backup, whose counter is behind this instance's block.
            drop(session);
            self.number = self.engine.numbers.take(&self.case_type.prefix(), &self.engine.store).await?;
            self.seen[0] = 0;
        }
        Ok(())
    }

    /// For a case that certainly was not stored.
    pub fn abandon(self) {
        self.number.give_back();
    }
}
