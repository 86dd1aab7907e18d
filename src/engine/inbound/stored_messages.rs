//! Stored messages: who may see them, trying one again, discarding one, and giving up on one whose case did not come.

use std::sync::Arc;

use serde_json::Value;

use super::arrival::{Arrival, Cause, Content, handled};
use crate::case::{
    Actor, CaseId, Command, Disposition, InboxId, Intervention, MessageStatus, Refusal, Retry,
    Verb, name_key,
};
use crate::engine::{Engine, Failure};
use crate::message::{self, Sender};
use crate::names::Tenant;
use crate::store::{
    Committed, FORMAT, MessageScope, MessageState, NameClaim, Settlement, StoreError,
    StoredMessage, Write,
};
use crate::telemetry::Trace;

/// The role that repairs one tenant's cases and messages.
pub const OPERATOR: &str = "operator";
/// The role that handles the messages of no known tenant.
pub const INSTALLATION_OPERATOR: &str = "installation_operator";

impl Engine {
    /// The messages that someone with either operator's role may see. An unattributed message can be about any
    /// tenant's case, so the default tenant's operators see those only while there is no other tenant.
    pub async fn message_scope(&self, actor: &Actor) -> Result<MessageScope, Failure> {
        let tenant = actor.tenant.clone();
        if !actor.has_role(OPERATOR) {
            return Ok(MessageScope::Unattributed);
        }
        let may_be_only_tenant = tenant == Tenant::default() && self.config.auth.tenant.is_none();
        if actor.has_role(INSTALLATION_OPERATOR)
            || (may_be_only_tenant && !self.session().has_other_tenants(&tenant).await?)
        {
            Ok(MessageScope::TenantAndUnattributed(tenant))
        } else {
            Ok(MessageScope::Tenant(tenant))
        }
    }

    /// `causation_id` says which attempt an ambiguous reply is about.
    pub async fn retry_message(
        &self,
        stored: &StoredMessage,
        by: Retry,
        causation_id: Option<String>,
    ) -> Result<Disposition, Failure> {
        use MessageStatus::{Expired, Ignored, Parked, Rejected};
        if !matches!(stored.status, Parked | Rejected | Ignored | Expired) {
            let reason = "only a parked, rejected, ignored or expired message can be tried again";
            return Err(Refusal::NotNow(reason.into()).into());
        }
        let delivery = self
            .session()
            .delivery(stored)
            .await?
            .ok_or(Failure::NotFound("message"))?;
        let cause = Cause::Retried {
            revision: stored.revision,
            by,
        };
        let mut arrival = Arrival::of_stored(stored, delivery, cause, &self.config);
        if causation_id.is_some()
            && let Content::Event(event) = &mut arrival.content
        {
            Arc::make_mut(event).causation_id = causation_id;
        }
        self.take_in(&mut arrival).await
    }

    pub async fn discard_message(
        &self,
        stored: &StoredMessage,
        operator: &Arc<Actor>,
        reason: &str,
        trace: &Trace,
    ) -> Result<(), Failure> {
        use MessageStatus::{Applied, Discarded, Duplicate};
        if stored.format > FORMAT {
            return Err(StoreError::NewerFormat.into());
        }
        if matches!(stored.status, Applied | Duplicate | Discarded) {
            return Err(Refusal::NotNow("this message is dealt with already".into()).into());
        }
        if stored.status == MessageStatus::Pending {
            return Err(Refusal::NotNow("this message is on its way".into()).into());
        }
        let by = Retry {
            operator: operator.id.clone(),
            reason: reason.into(),
        };
        let discarded = || {
            let disposition = Disposition {
                status: Discarded,
                reason: stored.reason.clone(),
                tell_sender: false,
            };
            Settlement {
                handled: Some(handled("discard", &by, self.clock.now())),
                ..settlement(stored, disposition)
            }
        };
        if let Some(case) = stored.case_id.filter(|_| !stored.unattributed) {
            let verb = Verb::Operate(
                Intervention::DiscardMessage(InboxId(stored.id)),
                reason.into(),
            );
            let command = Command::new(operator, verb, Value::Null, trace);
            match self
                .execute_with(CaseId(case), None, &command, None, |write| {
                    write.settlements.push(discarded())
                })
                .await
            {
                // The message names a case that does not exist.
                Err(Failure::NotFound(_)) => {}
                other => return other.map(drop),
            }
        }
        let write = Write {
            settlements: vec![discarded()],
            ..Write::default()
        };
        self.settle_without_case(stored, write, trace).await
    }

    pub async fn expire_held(&self, stored: &StoredMessage) -> Result<(), Failure> {
        let expired = Disposition::new(MessageStatus::Expired, "its case did not come");
        let sender = Sender {
            id: stored.event_id.clone(),
            source: stored.source.clone(),
            kind: stored.kind.clone(),
            subject: None,
            tenant: Some(stored.tenant.clone()),
            trace: Trace::continuing(Some(&stored.correlation_id), None),
        };
        let mut write = Write::default();
        write
            .outbox
            .extend(message::error_event(&sender, &expired, self.clock.now()));
        write.settlements.push(settlement(stored, expired));
        self.settle_without_case(stored, write, &sender.trace).await
    }

    /// Raises the revision of the name that the message waits for: a case that is being opened with it must lose.
    async fn settle_without_case(
        &self,
        stored: &StoredMessage,
        mut write: Write,
        trace: &Trace,
    ) -> Result<(), Failure> {
        if let Some(name) = stored.waits_for.as_deref().map(name_key) {
            let seen = self.session().name(&stored.tenant, &name).await?.revision;
            write.names.push(NameClaim {
                tenant: stored.tenant.clone(),
                name,
                seen,
                case: None,
            });
        }
        match self.writer.commit(write, None, trace).await? {
            Committed::Won => Ok(()),
            Committed::Repeat | Committed::Lost => Err(Failure::Conflict),
        }
    }
}

/// Gives the message another status, and leaves it with its case and tenant.
fn settlement(stored: &StoredMessage, disposition: Disposition) -> Settlement {
    let state = MessageState {
        id: InboxId(stored.id),
        identity: stored.identity,
        case: stored.case_id.map(CaseId),
        tenant: (!stored.unattributed).then(|| stored.tenant.clone()),
        disposition,
        waiting: None,
    };
    Settlement {
        state,
        seen: Some(stored.revision),
        handled: None,
    }
}
