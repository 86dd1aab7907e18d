//! Which messages of the inbox or the outbox an operator asks for, and may see.

use sqlx::{Postgres, QueryBuilder};
use uuid::Uuid;

use crate::calendar::Time;
use crate::case::CaseId;
use crate::names::Tenant;

/// Whose messages someone may see. A message is unattributed if it names no tenant and has found no case.
#[derive(Clone)]
pub enum MessageScope {
    Tenant(Tenant),
    Unattributed,
    TenantAndUnattributed(Tenant),
}

pub struct MessageFilter<'a, Status> {
    pub scope: MessageScope,
    pub id: Option<Uuid>,
    pub status: Option<Status>,
    pub case: Option<CaseId>,
    pub correlation_id: Option<&'a str>,
    /// Only for the messages that wait for webhooks.
    pub webhook: Option<&'a str>,
    /// Keeps a job from chasing what arrives while it runs.
    pub until: Option<Time>,
}

impl<Status> MessageFilter<'_, Status> {
    pub fn of(scope: MessageScope) -> Self {
        Self {
            scope,
            id: None,
            status: None,
            case: None,
            correlation_id: None,
            webhook: None,
            until: None,
        }
    }

    /// Adds a `where` clause for all but the status and the webhook.
    pub(super) fn push(&self, sql: &mut QueryBuilder<Postgres>, time_column: &str) {
        // Unattributed messages are filed under the default tenant. Naming it lets the query follow an index.
        let default = Tenant::default();
        sql.push(" where tenant = ");
        match &self.scope {
            MessageScope::Tenant(tenant) => sql.push_bind(tenant).push(" and not unattributed"),
            MessageScope::Unattributed => sql.push_bind(default).push(" and unattributed"),
            MessageScope::TenantAndUnattributed(tenant) if *tenant == default => {
                sql.push_bind(tenant)
            }
            MessageScope::TenantAndUnattributed(tenant) => sql
                .push("any(")
                .push_bind([tenant.as_str(), default.as_str()])
                .push(") and (unattributed or tenant = ")
                .push_bind(tenant)
                .push(")"),
        };
        if let Some(id) = self.id {
            sql.push(" and id = ").push_bind(id);
        }
        if let Some(case) = self.case {
            sql.push(" and case_id = ").push_bind(case.0);
        }
        if let Some(id) = self.correlation_id {
            sql.push(" and correlation_id = ").push_bind(id);
        }
        if let Some(until) = self.until {
            sql.push(format_args!(" and {time_column} <= "))
                .push_bind(until);
        }
    }
}
