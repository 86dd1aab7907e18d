//! A cache that is bounded by the size of what it holds.

use std::hash::Hash;

use quick_cache::sync::Cache;

const TYPICAL_BYTES: u64 = 4096;

pub type WeighedCache<Key, Value> = Cache<Key, Weighed<Value>, ByBytes>;

#[derive(Clone)]
pub struct Weighed<Value> {
    pub value: Value,
    pub bytes: usize,
}

#[derive(Clone)]
pub struct ByBytes;

impl<Key, Value> quick_cache::Weighter<Key, Weighed<Value>> for ByBytes {
    fn weight(&self, _: &Key, entry: &Weighed<Value>) -> u64 {
        entry.bytes as u64
    }
}

pub fn weighed_cache<Key: Eq + Hash, Value: Clone>(bytes: u64) -> WeighedCache<Key, Value> {
    Cache::with_weighter((bytes / TYPICAL_BYTES) as usize, bytes, ByBytes)
}

/// A cache for many items is split into shards, and takes no item that is larger than one of those.
pub fn cache_for_few<Key: Eq + Hash, Value: Clone>(bytes: u64) -> WeighedCache<Key, Value> {
    Cache::with_weighter(16, bytes, ByBytes)
}
