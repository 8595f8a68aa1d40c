//! State by key, bounded in bytes.
//!
//! One LRU cache would let a flood of one-off keys push out a slow loop between two of its writes.
//! So there are three: for keys seen in passing, for keys that came back after they were pushed out, and for suspects.

use std::{
    hash::{BuildHasherDefault, Hasher},
    ops::{Deref, DerefMut},
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use moka::{policy::EvictionPolicy, sync::Cache};
use parking_lot::Mutex;

use super::Footprint;

/// What moka and the allocator spend on each entry.
const ENTRY_OVERHEAD: usize = 420;
const PASSING: usize = 0;
const SUSPECT: usize = 1;
const RETURNING: usize = 2;

type Tier<V> = Cache<u64, (V, u32), BuildHasherDefault<KeyHasher>>;

pub trait Kept: Default + Send + 'static {
    fn heap_bytes(&self) -> usize;

    fn is_suspect(&self) -> bool {
        false
    }
}

pub struct Store<T> {
    tiers: [Tier<Arc<Mutex<T>>>; 3],
    /// A lookup in a cache costs as much when it is empty.
    is_used: [bool; 3],
    /// A few bits of each key ever stored, which outlast its entry.
    traces: Vec<u16>,
    evicted: Arc<AtomicU64>,
}

/// A value taken out of its store. Holding no lock, it cannot deadlock when an object owns itself.
pub struct Loan<T> {
    key: u64,
    value: T,
    home: Option<(Arc<Mutex<T>>, usize, u32)>,
}

/// A plain LRU cache, bounded in bytes.
pub struct Recent<V>(Tier<V>);

/// Keys are hashes already.
#[derive(Default)]
pub struct KeyHasher(u64);

impl<T: Kept> Store<T> {
    pub fn new(bytes: u64) -> Self {
        let evicted = Arc::new(AtomicU64::new(0));
        let tiers = [45, 35, 15].map(|percent| tier(bytes * percent / 100, Some(evicted.clone())));
        Self { tiers, is_used: [false; 3], traces: vec![0; (bytes as usize / 40).max(1)], evicted }
    }

    /// The value for `key`, or a new one. It is missing from the store until `put` back.
    pub fn take(&self, key: u64) -> Loan<T> {
        let home = self.find(key);
        Loan { key, value: home.as_ref().map(|(slot, ..)| std::mem::take(&mut *slot.lock())).unwrap_or_default(), home }
    }

    pub fn put(&mut self, Loan { key, value, home }: Loan<T>) {
        let weight = weight_of(size_of::<T>() + value.heap_bytes());
        let tier = match &home {
            _ if value.is_suspect() => SUSPECT,
            Some((_, tier, _)) => *tier,
            None => {
                let (position, trace) = (key as usize % self.traces.len(), (key >> 48) as u16 | 1);
                if std::mem::replace(&mut self.traces[position], trace) == trace { RETURNING } else { PASSING }
            }
        };
        self.is_used[tier] = true;
        let Some((slot, old_tier, old_weight)) = home else {
            return self.tiers[tier].insert(key, (Arc::new(Mutex::new(value)), weight));
        };
        *slot.lock() = value;
        if tier != old_tier {
            self.tiers[old_tier].invalidate(&key);
        }
        // moka weighs an entry only when it is inserted, which costs more than the rest of a review's bookkeeping.
        if tier != old_tier || weight > old_weight || weight < old_weight / 2 {
            self.tiers[tier].insert(key, (slot, weight + weight / 4));
        }
    }

    /// Looks at or changes a value without changing its size.
    pub fn peek<R>(&self, key: u64, look: impl FnOnce(&mut T) -> R) -> Option<R> {
        self.find(key).map(|(slot, ..)| look(&mut slot.lock()))
    }

    pub fn size(&self) -> Footprint {
        self.tiers.iter().for_each(Cache::run_pending_tasks);
        let sum = |measure: fn(&Tier<Arc<Mutex<T>>>) -> u64| self.tiers.iter().map(measure).sum();
        Footprint {
            entries: sum(Cache::entry_count),
            bytes: sum(Cache::weighted_size),
            evicted: self.evicted.load(Relaxed),
            dropped_findings: 0,
        }
    }

    fn find(&self, key: u64) -> Option<(Arc<Mutex<T>>, usize, u32)> {
        self.tiers
            .iter()
            .enumerate()
            .filter(|(position, _)| self.is_used[*position])
            .find_map(|(position, tier)| tier.get(&key).map(|(slot, weight)| (slot, position, weight)))
    }
}

impl<V: Clone + Send + Sync + 'static> Recent<V> {
    pub fn new(bytes: u64) -> Self {
        Self(tier(bytes, None))
    }

    pub fn get(&self, key: u64) -> Option<V> {
        self.0.get(&key).map(|(value, _)| value)
    }

    pub fn insert(&self, key: u64, value: V, bytes: usize) {
        self.0.insert(key, (value, weight_of(bytes)));
        // moka evicts once in 64 writes, and 64 large values would overshoot the bound.
        if bytes > 64 << 10 {
            self.0.run_pending_tasks();
        }
    }

    pub fn remove(&self, key: u64) {
        self.0.invalidate(&key);
    }
}

fn weight_of(bytes: usize) -> u32 {
    (bytes + ENTRY_OVERHEAD).min(1 << 30) as u32
}

/// moka's default policy may refuse a new key when full, and so hide a new offender.
fn tier<V: Clone + Send + Sync + 'static>(bytes: u64, evicted: Option<Arc<AtomicU64>>) -> Tier<V> {
    let mut builder = Cache::builder()
        .max_capacity(bytes)
        .eviction_policy(EvictionPolicy::lru())
        .weigher(|_, (_, weight): &(V, u32)| *weight);
    if let Some(evicted) = evicted {
        builder =
            builder.eviction_listener(move |_, _, cause| _ = evicted.fetch_add(cause.was_evicted().into(), Relaxed));
    }
    builder.build_with_hasher(BuildHasherDefault::default())
}

impl<T> Deref for Loan<T> {
    type Target = T;
    fn deref(&self) -> &T {
        &self.value
    }
}

impl<T> DerefMut for Loan<T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.value
    }
}

impl Hasher for KeyHasher {
    fn finish(&self) -> u64 {
        self.0
    }

    fn write(&mut self, bytes: &[u8]) {
        self.0 = xxhash_rust::xxh3::xxh3_64_with_seed(bytes, self.0);
    }

    fn write_u64(&mut self, key: u64) {
        self.0 = key;
    }
}
