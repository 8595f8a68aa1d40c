//! A plain LRU cache, bounded in bytes.

use moka::{policy::EvictionPolicy, sync::Cache};

/// What moka and the allocator spend on each entry.
const ENTRY_OVERHEAD: usize = 420;

pub struct Recent<V>(Cache<u64, (V, u32), foldhash::fast::RandomState>);

impl<V: Clone + Send + Sync + 'static> Recent<V> {
    /// moka's default policy may refuse a new key when full, and so hide a new offender.
    pub fn new(bytes: u64) -> Self {
        let builder = Cache::builder().max_capacity(bytes).eviction_policy(EvictionPolicy::lru());
        Self(builder.weigher(|_, (_, weight): &(V, u32)| *weight).build_with_hasher(Default::default()))
    }

    pub fn get(&self, key: u64) -> Option<V> {
        self.0.get(&key).map(|(value, _)| value)
    }

    pub fn insert(&self, key: u64, value: V, bytes: usize) {
        self.0.insert(key, (value, (bytes + ENTRY_OVERHEAD).min(1 << 30) as u32));
        // moka evicts once in 64 writes, and 64 large values would overshoot the bound.
        if bytes > 64 << 10 {
            self.0.run_pending_tasks();
        }
    }

    pub fn remove(&self, key: u64) {
        self.0.invalidate(&key);
    }
}
