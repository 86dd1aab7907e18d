//! A case about to be opened: its number and reference, and the events that were held for them.

use std::sync::Arc;

use super::numbers::Number;
use super::rows::settlement_of;
use super::{Engine, Failure};
use crate::calendar::Time;
use crate::case::{
    Actor, Case, CaseId, Disposition, Event, MessageStatus, private_reference_key, reference_key,
};
use crate::definition::CaseType;
use crate::names::Tenant;
use crate::store::{NameClaim, Series, Write};

/// What a new case is to be known by. Only an import has its own number and date.
#[derive(Clone, Copy)]
pub struct NewCase<'a> {
    pub tenant: &'a Tenant,
    pub creator: &'a str,
    pub reference: Option<&'a str>,
    pub number: Option<&'a str>,
    pub created_at: Option<Time>,
}

impl<'a> NewCase<'a> {
    pub fn new(tenant: &'a Tenant, creator: &'a str, reference: Option<&'a str>) -> Self {
        Self {
            tenant,
            creator,
            reference,
            number: None,
            created_at: None,
        }
    }

    fn series(&self, case_type: &CaseType) -> Series {
        Series {
            tenant: self.tenant.clone(),
            prefix: case_type.prefix().to_string(),
        }
    }

    pub fn case(&self, case_type: &CaseType, id: CaseId, number: &str, now: Time) -> Case {
        let unopened = Case::unopened(
            case_type,
            id,
            number.into(),
            self.tenant,
            self.creator,
            self.created_at.unwrap_or(now),
        );
        // `decide` takes `updated_at` to be in the past, which a date from a file may not be.
        Case {
            reference: self.reference.map(str::to_owned),
            updated_at: now,
            ..unopened
        }
    }
}

/// How a new case gets the events that came before it.
enum EarlyEvents {
    /// With the commit that opens it. Oldest first.
    Adopted(Vec<Event>),
    /// One by one afterwards, because together they are too large. They must not keep the case from being opened.
    Deferred,
}

pub struct Opening<'a> {
    engine: &'a Engine,
    pub case_type: Arc<CaseType>,
    new_case: NewCase<'a>,
    id: CaseId,
    /// Absent if the case brings its own number.
    drawn: Option<Number>,
    /// The revisions of the names, as last seen. At first both are taken to be unheard of, which saves a read.
    number_seen: i32,
    reference_seen: i32,
    early_events: EarlyEvents,
    /// Whether the reference is its creator's alone. The decision has the last word on this.
    has_private_reference: bool,
}

impl<'a> Opening<'a> {
    pub async fn new(
        engine: &'a Engine,
        case_type: Arc<CaseType>,
        new_case: NewCase<'a>,
    ) -> Result<Self, Failure> {
        let drawn = match new_case.number {
            Some(_) => None,
            None => Some(engine.numbers.take(&new_case.series(&case_type)).await?),
        };
        Ok(Self {
            engine,
            case_type,
            new_case,
            id: CaseId(engine.clock.new_id()),
            drawn,
            number_seen: 0,
            reference_seen: 0,
            early_events: EarlyEvents::Adopted(Vec::new()),
            has_private_reference: false,
        })
    }

    /// For a child case, whose id its parent has chosen.
    pub fn with_id(self, id: CaseId) -> Self {
        Self { id, ..self }
    }

    /// Until the decision says otherwise, someone who could be an `own` caller is taken to be one.
    /// A look at the shared references would tell them which exist.
    pub fn expect_creator(&mut self, actor: &Actor) {
        self.has_private_reference = self
            .case_type
            .access
            .own
            .iter()
            .any(|grant| actor.has_role(&grant.role));
    }

    fn number(&self) -> &str {
        match &self.drawn {
            Some(drawn) => &drawn.text,
            None => self.new_case.number.unwrap_or_default(),
        }
    }

    fn reference_key(&self) -> Option<String> {
        let reference = self.new_case.reference?;
        Some(if self.has_private_reference {
            private_reference_key(&self.case_type.name, reference, self.new_case.creator)
        } else {
            reference_key(&self.case_type.name, reference)
        })
    }

    fn claims(&self) -> Vec<NameClaim> {
        let claim = |name, seen| NameClaim {
            tenant: self.new_case.tenant.clone(),
            name,
            seen,
            case: Some(self.id),
        };
        let mut claims = vec![claim(self.number().to_owned(), self.number_seen)];
        if let Some(key) = self.reference_key() {
            claims.push(claim(key, self.reference_seen));
        }
        claims
    }

    pub fn case(&self, now: Time) -> Case {
        let mut case = self
            .new_case
            .case(&self.case_type, self.id, self.number(), now);
        if let EarlyEvents::Adopted(events) = &self.early_events {
            case.runtime.held.clone_from(events);
        }
        case
    }

    /// Adds the rows that give the `opened` case its names and its early events.
    pub fn add_rows(&mut self, opened: &Case, write: &mut Write) {
        if self.has_private_reference != opened.runtime.private_reference {
            self.has_private_reference = opened.runtime.private_reference;
            self.reference_seen = 0;
        }
        write.names = self.claims();
        if let EarlyEvents::Deferred = self.early_events {
            write.deferred_names = self.claims();
        }
        for event in &opened.runtime.held {
            let held = Disposition::new(MessageStatus::Held, "it came before its case");
            write.settlements.push(settlement_of(opened, event, held));
        }
    }

    /// Opens the case without its early events from now on. Tells whether it had any.
    pub fn defer_held_events(&mut self) -> bool {
        let has_any =
            matches!(&self.early_events, EarlyEvents::Adopted(events) if !events.is_empty());
        if has_any {
            self.early_events = EarlyEvents::Deferred;
        }
        has_any
    }

    /// Reads what the names stand for by now.
    pub async fn reload_names(&mut self) -> Result<(), Failure> {
        // The revisions come first: an event that is held after this read then makes the commit lose.
        let keys: Vec<String> = self.claims().into_iter().map(|claim| claim.name).collect();
        let mut stored = self
            .engine
            .session()
            .names(self.new_case.tenant, &keys)
            .await?;
        let number = stored.remove(self.number()).unwrap_or_default();
        let reference = self
            .reference_key()
            .and_then(|key| stored.remove(&key))
            .unwrap_or_default();
        if reference.case.is_some() {
            return Err(Failure::Duplicate("reference"));
        }
        self.reference_seen = reference.revision;
        self.number_seen = number.revision;
        if number.case.is_some() {
            // An import has taken numbers of this instance's block.
            self.drawn
                .take()
                .ok_or(Failure::Duplicate("number"))?
                .discard_block();
            self.drawn = Some(
                self.engine
                    .numbers
                    .take(&self.new_case.series(&self.case_type))
                    .await?,
            );
            self.number_seen = 0;
        }
        if let EarlyEvents::Adopted(_) = self.early_events {
            self.early_events = self.read_early_events().await?;
        }
        Ok(())
    }

    async fn read_early_events(&self) -> Result<EarlyEvents, Failure> {
        let mut events = Vec::new();
        for claim in self.claims().iter().filter(|claim| claim.seen > 0) {
            let held = self
                .engine
                .session()
                .held_for(&claim.tenant, &claim.name)
                .await?;
            match held.events {
                Some(more) => events.extend(more),
                None => return Ok(EarlyEvents::Deferred),
            }
        }
        events.sort_by_key(|event| event.record);
        Ok(EarlyEvents::Adopted(events))
    }

    /// For a case that certainly was not stored: the next case gets its number.
    pub fn abandon(self) {
        if let Some(number) = self.drawn {
            number.give_back();
        }
    }
}
