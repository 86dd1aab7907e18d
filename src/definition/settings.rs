//! What `casework.yaml` can change about a case type without a new version: its settings and its calendar.

use std::collections::HashMap;

use serde_json::Value;

use super::CaseType;
use crate::calendar::{Calendar, Time};
use crate::config::{Config, Override};

/// What the configuration says for one case type, to all tenants or to one.
#[derive(Debug, Default)]
pub struct Local {
    settings: HashMap<String, Override>,
    calendar: Option<Calendar>,
}

impl CaseType {
    pub(super) fn localize(&mut self, config: &Config) {
        let local = |settings: &indexmap::IndexMap<String, Override>,
                     calendars: &indexmap::IndexMap<String, Calendar>| Local {
            settings: self
                .settings
                .keys()
                .filter_map(|name| Some((name.clone(), settings.get(name)?.clone())))
                .collect(),
            calendar: self
                .calendar_name
                .as_ref()
                .and_then(|name| calendars.get(name))
                .cloned(),
        };
        let for_all = local(&config.settings, &config.calendars);
        let by_tenant = config
            .tenants
            .iter()
            .map(|(tenant, own)| (tenant.clone(), local(&own.settings, &own.calendars)))
            .collect();
        self.shared_calendar = for_all.calendar.clone().unwrap_or_default();
        (self.for_all, self.by_tenant) = (for_all, by_tenant);
    }

    pub fn calendar(&self, tenant: &str) -> &Calendar {
        let own = self
            .by_tenant
            .get(tenant)
            .and_then(|own| own.calendar.as_ref());
        own.unwrap_or(&self.shared_calendar)
    }

    /// The installation's, and then each tenant's own, always in the same order.
    pub fn calendars(&self) -> impl Iterator<Item = &Calendar> {
        let own = self
            .by_tenant
            .values()
            .filter_map(|own| own.calendar.as_ref());
        std::iter::once(&self.shared_calendar).chain(own)
    }

    /// The declared value, overlaid by what the installation and then the tenant have for that day.
    pub fn setting(&self, name: &str, tenant: &str, now: Time) -> Option<Value> {
        let mut value = self.settings.get(name)?.clone();
        let today = self.calendar(tenant).date(now);
        for local in std::iter::once(&self.for_all).chain(self.by_tenant.get(tenant)) {
            if let Some(given) = local.settings.get(name).and_then(|given| given.on(today)) {
                json_patch::merge(&mut value, given);
            }
        }
        Some(value)
    }
}
