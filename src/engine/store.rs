//! State by key, bounded in bytes.
//!
//! One LRU cache would let a flood of one-off keys push out a slow loop between two of its writes.
//! So there are three: for keys seen in passing, for keys that came back after they were pushed out, and for suspects.

use std::{
    cell::RefCell,
    hash::{BuildHasherDefault, Hasher},
    ops::{Deref, DerefMut},
    sync::Arc,
};

use foldhash::HashMap;
use moka::{policy::EvictionPolicy, sync::Cache};
use parking_lot::Mutex;

use super::Footprint;

/// What moka and the allocator spend on each entry.
const ENTRY_OVERHEAD: usize = 420;
const PASSING: usize = 0;
const SUSPECT: usize = 1;
const RETURNING: usize = 2;
/// Bounds the pause when they are all dropped.
const MAX_SHORTCUTS: usize = 2048;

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
    /// A few bits of each key ever stored, which outlast its entry. 0 where there was none.
    traces: Vec<u16>,
    shortcuts: RefCell<Shortcuts<T>>,
    /// Entries ever made. Those that are gone were evicted; a listener would make moka lock each key.
    made: u64,
}

/// A value's place in a tier, and the weight that the tier has for it.
struct Home<T> {
    slot: Arc<Mutex<T>>,
    tier: usize,
    weight: u32,
}

/// The entries that moka was last told of. They fill an eighth of a tier at most, so none is near eviction,
/// and their further uses need not go through moka, which costs more than the rest of a review's bookkeeping.
struct Shortcuts<T> {
    homes: HashMap<u64, Home<T>>,
    /// In bytes, by tier.
    used: [u64; 3],
    room: [u64; 3],
}

/// A value taken out of its store. Holding no lock, it cannot deadlock when an object owns itself.
pub struct Loan<T> {
    key: u64,
    value: T,
    home: Option<Home<T>>,
}

/// A plain LRU cache, bounded in bytes.
pub struct Recent<V>(Tier<V>);

/// Keys are hashes already.
#[derive(Default)]
pub struct KeyHasher(u64);

impl<T: Kept> Store<T> {
    pub fn new(bytes: u64) -> Self {
        let sizes = [45, 35, 15].map(|percent| bytes * percent / 100);
        Self {
            tiers: sizes.map(tier),
            is_used: [false; 3],
            traces: vec![0; (bytes as usize / 40).max(1)],
            shortcuts: RefCell::new(Shortcuts {
                homes: HashMap::default(),
                used: [0; 3],
                room: sizes.map(|size| size / 8),
            }),
            made: 0,
        }
    }

    /// The value for `key`, or a new one. It is missing from the store until `put` back.
    pub fn take(&self, key: u64) -> Loan<T> {
        let home = self.find(key);
        Loan { key, value: home.as_ref().map(|home| std::mem::take(&mut *home.slot.lock())).unwrap_or_default(), home }
    }

    pub fn put(&mut self, Loan { key, value, home }: Loan<T>) {
        let weight = weight_of(size_of::<T>() + value.heap_bytes());
        let usual_tier = home.as_ref().map_or_else(|| self.trace(key), |home| home.tier);
        let tier = if value.is_suspect() { SUSPECT } else { usual_tier };
        let Some(old) = home else {
            self.made += 1;
            return self.insert(key, Home { slot: Arc::new(Mutex::new(value)), tier, weight });
        };
        *old.slot.lock() = value;
        if tier != old.tier {
            self.tiers[old.tier].invalidate(&key);
        }
        // moka weighs an entry only when it is inserted, so it gets room to grow.
        if tier != old.tier || weight > old.weight || weight < old.weight / 2 {
            self.insert(key, Home { slot: old.slot, tier, weight: weight + weight / 4 });
        }
    }

    /// Looks at or changes a value without changing its size.
    pub fn peek<R>(&self, key: u64, look: impl FnOnce(&mut T) -> R) -> Option<R> {
        self.find(key).map(|home| look(&mut home.slot.lock()))
    }

    pub fn size(&self) -> Footprint {
        self.tiers.iter().for_each(Cache::run_pending_tasks);
        let sum = |measure: fn(&Tier<Arc<Mutex<T>>>) -> u64| self.tiers.iter().map(measure).sum();
        let entries = sum(Cache::entry_count);
        Footprint {
            entries,
            bytes: sum(Cache::weighted_size),
            evicted: self.made.saturating_sub(entries),
            dropped_findings: 0,
        }
    }

    /// Notes a key that is not in the store, and gives its tier.
    fn trace(&mut self, key: u64) -> usize {
        let (position, trace) = (key as usize % self.traces.len(), (key >> 48) as u16 | 1);
        if std::mem::replace(&mut self.traces[position], trace) == trace { RETURNING } else { PASSING }
    }

    fn insert(&mut self, key: u64, home: Home<T>) {
        self.is_used[home.tier] = true;
        self.tiers[home.tier].insert(key, (home.slot.clone(), home.weight));
        self.shortcuts.get_mut().add(key, home);
    }

    fn find(&self, key: u64) -> Option<Home<T>> {
        let mut shortcuts = self.shortcuts.borrow_mut();
        if let Some(home) = shortcuts.homes.get(&key) {
            return Some(home.clone());
        }
        if self.traces[key as usize % self.traces.len()] == 0 {
            return None;
        }
        let mut used = (0..self.tiers.len()).filter(|tier| self.is_used[*tier]);
        let home =
            used.find_map(|tier| self.tiers[tier].get(&key).map(|(slot, weight)| Home { slot, tier, weight }))?;
        shortcuts.add(key, home.clone());
        Some(home)
    }
}

impl<T> Shortcuts<T> {
    fn add(&mut self, key: u64, home: Home<T>) {
        self.used[home.tier] += u64::from(home.weight);
        if self.used[home.tier] > self.room[home.tier] || self.homes.len() == MAX_SHORTCUTS {
            self.homes.clear();
            self.used = [0; 3];
        } else {
            self.homes.insert(key, home);
        }
    }
}

impl<T> Clone for Home<T> {
    fn clone(&self) -> Self {
        Self { slot: self.slot.clone(), ..*self }
    }
}

impl<V: Clone + Send + Sync + 'static> Recent<V> {
    pub fn new(bytes: u64) -> Self {
        Self(tier(bytes))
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
fn tier<V: Clone + Send + Sync + 'static>(bytes: u64) -> Tier<V> {
    Cache::builder()
        .max_capacity(bytes)
        .eviction_policy(EvictionPolicy::lru())
        .weigher(|_, (_, weight): &(V, u32)| *weight)
        .build_with_hasher(BuildHasherDefault::default())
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

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Default)]
    struct Tally {
        count: u64,
    }

    impl Kept for Tally {
        fn heap_bytes(&self) -> usize {
            self.count as usize
        }

        fn is_suspect(&self) -> bool {
            self.count > 1000
        }
    }

    fn count(store: &mut Store<Tally>, number: u64) -> u64 {
        let mut tally = store.take(xxhash_rust::xxh3::xxh3_64(&number.to_le_bytes()));
        tally.count += 1;
        let count = tally.count;
        store.put(tally);
        count
    }

    #[test]
    fn a_key_in_use_outlasts_a_flood_while_it_grows_and_changes_tier() {
        let mut store = Store::new(1 << 20);
        for round in 1..=1200 {
            assert_eq!(count(&mut store, 0), round);
            (0..20).for_each(|other| _ = count(&mut store, round * 20 + other));
        }
        let size = store.size();
        assert!(size.bytes <= 1 << 20, "{size:?}");
        assert_eq!(size.entries + size.evicted, 1 + 1200 * 20);
    }

    #[test]
    fn no_short_cut_keeps_what_was_evicted() {
        let mut store = Store::new(1 << 20);
        (0..1500).for_each(|number| _ = count(&mut store, number));
        assert!(store.size().evicted > 0);
        assert_eq!((count(&mut store, 0), count(&mut store, 1499)), (1, 2));
    }
}
