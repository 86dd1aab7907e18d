//! What a caller may see of a case. `case::Rights` says whether they see it at all, and `Mask` which parts.

mod case;
mod case_type;
mod diagram;
mod explain;
mod export;
mod history;
mod links;
mod mask;
mod named;
mod on_behalf;
mod refusal;
mod steps;
mod words;
mod work;

use std::sync::Arc;

pub use case::{ActionView, CaseView, DeadlineView, case_url};
pub use case_type::CaseTypeView;
pub use diagram::{Diagram, DiagramFormat, Marks, SVG_POLICY};
pub use explain::{Explanation, UnsettledAttempt};
pub use history::{EntryCause, EntryView, HistoryReader};
pub use links::{LinkChangeView, LinkView, LinkedCase};
pub use mask::{Mask, outline};
pub use named::{NamePlace, Named};
pub use refusal::refusal_for;
pub use steps::StepView;
pub use words::{in_words, sentence};
pub use work::{DocumentView, NoteView, TaskView};

use crate::calendar::Time;
use crate::case::{
    Actor, Case, CaseId, Document, Refusal, Rights, check_upload, claimable, plain_scope,
};
use crate::definition::{CaseType, DocumentKind, Lookup};
use crate::expr::footprint;
use crate::names::Tenant;

/// A case together with the right to see it. There is no other way to a view.
#[derive(Clone)]
pub struct Visible {
    case: Arc<Case>,
    /// The version that the case runs under.
    pub case_type: Arc<CaseType>,
    rights: Rights,
}

/// All that is said of a case to a caller who changed it earlier, and may no longer see it.
pub struct Hidden {
    pub url: String,
    pub is_completed: bool,
}

impl Visible {
    pub fn new(
        case: Arc<Case>,
        case_type: Arc<CaseType>,
        actor: &Arc<Actor>,
    ) -> Result<Self, Hidden> {
        match Rights::on(&case_type.access, actor, &case) {
            Some(rights) => Ok(Self {
                case,
                case_type,
                rights,
            }),
            None => Err(Hidden {
                url: case_url(&case),
                is_completed: case.is_completed(),
            }),
        }
    }

    /// The same case after this caller's own change. Its answer is theirs to see, even if the
    /// change has taken the case out of their sight.
    pub fn changed_to(self, case: Arc<Case>) -> Self {
        let rights = Rights::on(&self.case_type.access, self.rights.actor(), &case);
        Self {
            rights: rights.unwrap_or_else(|| self.rights.read_only()),
            case,
            case_type: self.case_type,
        }
    }

    pub fn id(&self) -> CaseId {
        self.case.id
    }

    pub fn tenant(&self) -> &Tenant {
        &self.case.tenant
    }

    pub fn number(&self) -> &str {
        &self.case.number
    }

    pub fn url(&self) -> String {
        case_url(&self.case)
    }

    pub fn is_completed(&self) -> bool {
        self.case.is_completed()
    }

    /// About how many bytes of memory it holds.
    pub fn footprint(&self) -> usize {
        footprint(&self.case.data)
    }

    /// How many entries are stored. It tells a reader when to stop, and is not for the caller.
    pub fn stored_entries(&self) -> i64 {
        self.case.runtime.entries
    }

    /// Its id, unless it is erased already and has nothing that a later erasure would have to find.
    pub fn erasable_id(&self) -> Option<CaseId> {
        (!self.case.runtime.erased).then_some(self.case.id)
    }

    /// How many documents and notes have been withdrawn. It tells a packet that it is outdated, and is not for the caller.
    pub fn withdrawn_items(&self) -> usize {
        self.case.withdrawn_items()
    }

    /// The case as it is stored, for work that is done on behalf of staff. None of it may reach them but through a view.
    pub fn unmasked(&self) -> Option<&Arc<Case>> {
        self.for_staff(&self.case)
    }

    pub fn check_upload(&self, document: &Document) -> Result<&DocumentKind, Refusal> {
        check_upload(&self.case_type, &self.case, &self.rights, document)
    }

    pub fn is_claimable(&self, action: Option<&str>, now: Time) -> bool {
        claimable(&self.case_type, &self.case, &self.rights, action, now)
    }

    pub fn rights(&self) -> &Rights {
        &self.rights
    }

    /// The id of the caller who sees the case.
    pub fn viewer(&self) -> &str {
        self.rights.id()
    }

    pub fn mask(&self) -> Mask<'_> {
        Mask::new(&self.case_type, &self.rights)
    }

    /// Nothing if the caller may not see lookups or what this one asks about, or the case lacks what the path needs.
    /// A peer's data about an erased case would bring back what was erased.
    pub fn lookup_path(&self, lookup: &Lookup, now: Time) -> Option<String> {
        let mask = self.mask();
        let expressions = lookup.get.expressions();
        // Staff read all that has no `x-read`.
        let reads_hidden = !self
            .case_type
            .reads_of(&expressions, None)
            .iter()
            .all(|read| mask.passes_restrictions_on(read));
        if !mask.shows_file() || reads_hidden || self.case.runtime.erased {
            return None;
        }
        lookup
            .get
            .render(&plain_scope(&self.case_type, &self.case, now))
            .ok()
    }

    fn for_staff<T>(&self, value: T) -> Option<T> {
        self.mask().is_staff_view().then_some(value)
    }

    fn for_file_readers<T>(&self, value: T) -> Option<T> {
        self.mask().shows_file().then_some(value)
    }

    /// The case's state as the caller sees it.
    pub fn state(&self) -> &str {
        self.mask().state(self.case.state.as_str())
    }

    fn person<'a>(&self, id: &'a str) -> Option<&'a str> {
        (self.mask().is_staff_view() || id == self.viewer()).then_some(id)
    }
}
