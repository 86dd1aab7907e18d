//! Optional data from peers. A read never fails for one, and says what it lacks.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures_util::future::join_all;
use itertools::Itertools;
use quick_cache::sync::Cache;
use serde::Serialize;
use serde_json::Value;
use utoipa::ToSchema;

use crate::calendar::Time;
use crate::case::Refusal;
use crate::config::{Limits, suggestion};
use crate::definition::Lookup;
use crate::engine::{Engine, Failure, Weighed, WeighedCache, weighed_cache};
use crate::expr::footprint;
use crate::names::Tenant;
use crate::peers::{Call, Medium};
use crate::telemetry::Trace;
use crate::view::Visible;

const CACHED_TENANTS: usize = 64;

#[derive(Default, Serialize, ToSchema)]
pub struct Included {
    /// The peers' answers, by lookup.
    #[schema(value_type = Object, required = false)]
    included: BTreeMap<String, Arc<Value>>,
    #[schema(required = false)]
    meta: Meta,
}

#[derive(Default, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
struct Meta {
    /// Whether a lookup that was asked for is missing.
    partial: bool,
    missing_fragments: Vec<String>,
    freshness: BTreeMap<String, Freshness>,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
struct Freshness {
    /// The peer gave no answer, and this one is older than the lookup's `cache`.
    stale: bool,
    #[schema(value_type = String, format = DateTime)]
    fetched_at: Time,
}

/// By peer and path, with the time of the answer.
type Answers = WeighedCache<(String, String), (Arc<Value>, Time)>;

pub struct Lookups {
    /// Each tenant has its own cache, so that none can see or evict another's answers.
    by_tenant: Cache<Tenant, Arc<Answers>>,
    bytes_each: u64,
}

impl Lookups {
    pub fn new(limits: &Limits) -> Self {
        Self {
            by_tenant: Cache::new(CACHED_TENANTS),
            bytes_each: limits.lookup_cache.as_u64(),
        }
    }

    /// `names` has commas between them.
    pub async fn include(
        &self,
        engine: &Engine,
        case: &Visible,
        names: &str,
        trace: &Trace,
    ) -> Result<Included, Failure> {
        let declared = &case.case_type.lookups;
        let unknown = |name| {
            Refusal::invalid(
                "",
                format!(
                    "there is no lookup `{name}`; {}",
                    suggestion(name, declared.keys().map(String::as_str))
                ),
            )
        };
        let wanted = names
            .split(',')
            .map(str::trim)
            .unique()
            .map(|name| declared.get_key_value(name).ok_or_else(|| unknown(name)));
        let wanted: Vec<(&String, &Lookup)> = wanted.collect::<Result<_, _>>()?;
        let asked: Vec<_> = wanted
            .iter()
            .map(|(_, lookup)| self.answer(engine, case, lookup, trace))
            .collect();

        let mut result = Included::default();
        for ((name, _), answer) in wanted.into_iter().zip(join_all(asked).await) {
            match answer {
                Some((body, freshness)) => {
                    result.included.insert(name.clone(), body);
                    result.meta.freshness.insert(name.clone(), freshness);
                }
                None => result.meta.missing_fragments.push(name.clone()),
            }
        }
        result.meta.partial = !result.meta.missing_fragments.is_empty();
        Ok(result)
    }

    async fn answer(
        &self,
        engine: &Engine,
        case: &Visible,
        lookup: &Lookup,
        trace: &Trace,
    ) -> Option<(Arc<Value>, Freshness)> {
        let tenant = &case.rights().actor().tenant;
        let now = engine.clock.now();
        let key = (lookup.peer.clone(), case.lookup_path(lookup, now)?);
        let answers = self
            .by_tenant
            .get_or_insert_with(tenant, || {
                Ok::<_, ()>(Arc::new(weighed_cache(self.bytes_each)))
            })
            .ok()?;
        let cached = answers.get(&key).map(|cached| cached.value);
        let served = |(body, fetched_at), stale| (body, Freshness { stale, fetched_at });
        if let Some(fresh) = cached
            .clone()
            .filter(|(_, at)| lookup.cache.is_some_and(|cache| now < cache.after(*at)))
        {
            return Some(served(fresh, false));
        }
        let call = Call {
            medium: Medium::Json,
            peer: &key.0,
            path: &key.1,
            body: None,
            idempotency_key: None,
            tenant,
            caller: case.viewer(),
            trace,
            deadline: None,
        };
        match engine
            .peers
            .call(&call)
            .await
            .map(|response| response.is_success().then(|| response.json()))
        {
            Ok(Some(Ok(body))) => {
                let bytes = footprint(&body) + key.1.len();
                let answer = (Arc::new(body), now);
                answers.insert(
                    key,
                    Weighed {
                        value: answer.clone(),
                        bytes,
                    },
                );
                Some(served(answer, false))
            }
            // The peer has refused, so its earlier answer no longer holds.
            Ok(None) => {
                answers.remove(&key);
                None
            }
            Ok(Some(Err(_))) | Err(_) => cached.map(|old| served(old, true)),
        }
    }
}
