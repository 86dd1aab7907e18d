//! Idempotency keys. A key is committed with its change, and is looked up only when a command does not simply succeed.

use itertools::Itertools;
use serde_json::Value;
use sha2::{Digest, Sha256};
use uuid::Uuid;

use super::{Engine, Failure};
use crate::case::Actor;
use crate::expr::json::to_text;
use crate::message::MatchedCase;
use crate::store::{KeyRow, StoredKey};

#[derive(Debug, Clone, Copy)]
pub struct IdempotencyKey {
    key: Uuid,
    request: Uuid,
}

impl IdempotencyKey {
    /// The order of the body's keys and its white space do not make it another request.
    pub fn new(actor: &Actor, key: &str, path: &str, body: &Value) -> Self {
        Self {
            key: digest(&[&actor.tenant, &actor.id, key]),
            request: digest(&[path, &to_text(&Sorted(body))]),
        }
    }

    /// Makes an event with `match` take effect once on each of its cases.
    pub(super) fn of_match(MatchedCase { original, case }: MatchedCase) -> Self {
        Self {
            key: digest(&[&original.to_string(), &case.to_string()]),
            request: original.0,
        }
    }

    pub fn row(self, subject: Uuid, degraded: &[String]) -> KeyRow {
        KeyRow {
            key: self.key,
            request: self.request,
            subject,
            degraded: (!degraded.is_empty()).then(|| to_text(&degraded)),
        }
    }
}

/// Serializes a value with the keys of every object in order.
struct Sorted<'a>(&'a Value);

impl serde::Serialize for Sorted<'_> {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0 {
            Value::Object(fields) => serializer.collect_map(
                fields
                    .iter()
                    .sorted_by_key(|(name, _)| *name)
                    .map(|(name, field)| (name, Sorted(field))),
            ),
            Value::Array(items) => serializer.collect_seq(items.iter().map(Sorted)),
            scalar => scalar.serialize(serializer),
        }
    }
}

/// 128 bits of SHA-256. The lengths keep `["a", "bc"]` and `["ab", "c"]` apart.
pub fn digest(parts: &[&str]) -> Uuid {
    let hash = parts.iter().fold(Sha256::new(), |hash, part| {
        hash.chain_update((part.len() as u64).to_be_bytes())
            .chain_update(part)
    });
    Uuid::from_bytes(hash.finalize().first_chunk().copied().unwrap_or_default())
}

impl Engine {
    /// What was done before under this key, if anything was.
    pub async fn stored_key(
        &self,
        key: Option<IdempotencyKey>,
    ) -> Result<Option<StoredKey>, Failure> {
        let Some(key) = key else { return Ok(None) };
        match self.session().key(key.key).await? {
            Some(stored) if stored.request != key.request => Err(Failure::KeyReused),
            stored => Ok(stored),
        }
    }
}
