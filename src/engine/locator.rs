//! The ways to name a case besides its id.

use std::sync::Arc;

use super::{Engine, Failure};
use crate::case::{Actor, Case, CaseId, Rights, is_number};

/// A case as a URL names it.
#[derive(Debug, Clone, serde::Deserialize)]
pub struct Locator {
    #[serde(rename = "type")]
    pub type_name: String,
    /// Its id or its number.
    pub case: String,
}

impl Engine {
    pub async fn locate(&self, actor: &Actor, locator: &Locator) -> Result<CaseId, Failure> {
        self.id_of(actor, &locator.case)
            .await?
            .ok_or(Failure::NotFound("case"))
    }

    pub(super) async fn id_of(
        &self,
        actor: &Actor,
        number_or_id: &str,
    ) -> Result<Option<CaseId>, Failure> {
        Ok(match number_or_id.parse() {
            Ok(id) => Some(CaseId(id)),
            Err(_) if is_number(number_or_id) => {
                self.session().name(&actor.tenant, number_or_id).await?.case
            }
            Err(_) => None,
        })
    }

    pub fn may_see(&self, actor: &Arc<Actor>, type_name: &str, case: &Case) -> bool {
        case.type_name == type_name
            && self
                .catalog
                .newest(type_name)
                .is_some_and(|newest| Rights::on(&newest.access, actor, case).is_some())
    }
}
