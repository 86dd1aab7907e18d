//! A message from one case to another. The commit that sends it stores it in the inbox, so it never passes the broker,
//! and no peer can forge one.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::calendar::Time;
use crate::case::{CASEWORK, CaseId, CaseMessage, Event, FromCase, InboxId, MessageId, OtherCase};
use crate::expr::JsonText;
use crate::names::Tenant;
use crate::telemetry::Trace;

/// All but the data, which is the message's body.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct CaseEnvelope {
    pub id: MessageId,
    pub to: CaseId,
    pub from: FromCase,
    pub tenant: Tenant,
    pub time: Time,
    pub trace: Trace,
}

impl CaseEnvelope {
    pub fn wrap(
        message: CaseMessage,
        sender: &OtherCase,
        tenant: &Tenant,
        time: Time,
    ) -> (Self, JsonText) {
        let from = FromCase {
            case: sender.clone(),
            purpose: message.purpose,
        };
        (
            Self {
                id: message.id,
                to: message.to,
                from,
                tenant: tenant.clone(),
                time,
                trace: message.trace,
            },
            message.data,
        )
    }

    /// Erasing either case empties the body, and the message is delivered without data.
    pub fn event(&self, record: InboxId, body: &[u8]) -> Event {
        let data: Option<Value> = serde_json::from_slice(body).unwrap_or_default();
        Event {
            record,
            id: self.id.to_string(),
            source: CASEWORK.into(),
            kind: self.from.purpose.event_type(),
            subject: Some(self.to.to_string()),
            tenant: Some(self.tenant.clone()),
            time: Some(self.time),
            expires_at: None,
            causation_id: None,
            trace: self.trace.clone(),
            peers: Vec::new(),
            from_case: Some(Box::new(self.from.clone())),
            data: data.unwrap_or_else(|| Map::new().into()),
        }
    }
}
