//! Finds the cases that a caller wants to link to. Whether they may is for `decide` to say.

use std::sync::Arc;

use super::{Engine, Failure};
use crate::case::{Actor, Case, OtherCase, Refusal, WantedLink};

const MAX_LINKS_AT_ONCE: usize = 100;
const MAX_ECHOED_BYTES: usize = 100;

impl Engine {
    /// `written` has the name of each link, with the number or id of its case.
    pub async fn find_links(
        &self,
        actor: &Arc<Actor>,
        written: Vec<(String, String)>,
    ) -> Result<Vec<WantedLink>, Failure> {
        if written.len() > MAX_LINKS_AT_ONCE {
            return Err(Refusal::invalid(
                "/links",
                format!("one request takes at most {MAX_LINKS_AT_ONCE} cases"),
            )
            .into());
        }
        let mut wanted = Vec::new();
        for (name, mut written) in written {
            let found = self.find(actor, &written).await?;
            written.truncate(written.floor_char_boundary(MAX_ECHOED_BYTES));
            wanted.push(WantedLink {
                name,
                written,
                is_visible: found
                    .as_ref()
                    .is_some_and(|case| self.may_see(actor, &case.type_name, case)),
                found: found
                    .filter(|case| !case.runtime.erased)
                    .map(|case| OtherCase::from(&*case)),
            });
        }
        Ok(wanted)
    }

    /// The case of the caller's tenant that has this number or id, whether or not they may see it.
    pub async fn find(
        &self,
        actor: &Actor,
        number_or_id: &str,
    ) -> Result<Option<Arc<Case>>, Failure> {
        let Some(id) = self.id_of(actor, number_or_id).await? else {
            return Ok(None);
        };
        Ok(self
            .load(id)
            .await?
            .filter(|case| case.tenant == actor.tenant))
    }
}
