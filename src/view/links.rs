//! A case's links. A link shows only to a caller who may see the cases at both of its ends.

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use uuid::Uuid;

use super::Visible;
use crate::case::{CaseId, Link, LinkChange};

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = Link)]
pub struct LinkView {
    /// What this case calls the link.
    pub name: String,
    pub case: LinkedCase,
    /// For a child case: the attempt that has opened it, as `steps` and `explain` name it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub operation_id: Option<Uuid>,
}

#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub struct LinkedCase {
    pub id: Uuid,
    pub number: String,
    #[serde(rename = "type")]
    pub type_name: String,
    pub state: String,
    pub closed: bool,
    pub href: String,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[schema(as = LinkChange)]
pub struct LinkChangeView {
    pub name: String,
    pub removed: bool,
    /// The other case as it is now. Absent if the caller may not see it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub case: Option<LinkedCase>,
    /// It is not for the caller, but for looking `case` up.
    #[serde(skip)]
    pub id: Option<CaseId>,
}

impl From<LinkChange> for LinkChangeView {
    fn from(change: LinkChange) -> Self {
        Self {
            name: change.name,
            removed: change.is_removed,
            case: None,
            id: Some(change.case),
        }
    }
}

impl Visible {
    /// It is not for the caller, but for looking up those that they may see.
    pub fn linked_ids(&self) -> Vec<CaseId> {
        self.case
            .runtime
            .links
            .iter()
            .map(|link| link.case.id)
            .unique()
            .collect()
    }

    pub fn as_linked(&self) -> LinkedCase {
        LinkedCase {
            id: self.case.id.0,
            number: self.case.number.clone(),
            type_name: self.case.type_name.clone(),
            state: self.state().into(),
            closed: self.case.closed,
            href: self.url(),
        }
    }

    fn attempt_of_child(&self, link: &Link) -> Option<Uuid> {
        let mut attempts = self.case.runtime.attempts.iter();
        let attempt = attempts
            .find(|attempt| attempt.step == link.name && attempt.child == Some(link.case.id))?;
        self.for_staff(attempt.operation.0)
    }

    pub fn links_to(&self, other: &Self) -> Vec<LinkView> {
        let links = self
            .case
            .runtime
            .links
            .iter()
            .filter(|link| link.case.id == other.id());
        links
            .map(|link| LinkView {
                name: link.name.clone(),
                case: other.as_linked(),
                operation_id: self.attempt_of_child(link),
            })
            .collect()
    }
}
