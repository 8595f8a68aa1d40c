//! State by key, bounded in bytes.
//!
//! One LRU cache would let a flood of one-off keys push out a slow loop between two of its writes.
//! So there are three: for keys seen in passing, for keys that came back after they were pushed out, and for suspects.

use std::{
    cell::RefCell,
    hash::{BuildHasherDefault, Hasher},
    marker::PhantomData,
    ops::{Add, Deref, DerefMut},
    sync::Arc,
};

use foldhash::HashMap;
use moka::{policy::EvictionPolicy, sync::Cache};
use parking_lot::Mutex;

/// What moka and the allocator spend on each entry.
const ENTRY_OVERHEAD: usize = 420;
const PASSING: usize = 0;
const SUSPECT: usize = 1;
const RETURNING: usize = 2;
/// Bounds the pause when they are all dropped.
const MAX_SHORTCUTS: usize = 2048;

type Tier<V> = Cache<u64, (V, u32), BuildHasherDefault<KeyHasher>>;

/// What a store needs to know of its values.
pub trait Kept: Default + Send + 'static {
    fn heap_bytes(&self) -> usize;

    /// Whether it looks like a loop, and so must outlast a flood.
    fn is_suspect(&self) -> bool {
        false
    }
}

pub struct Store<K, T> {
    tiers: [Tier<Arc<Mutex<T>>>; 3],
    /// A lookup in a cache costs as much when it is empty.
    is_used: [bool; 3],
    /// A few bits of each key ever stored, which outlast its entry. 0 where there was none.
    traces: Vec<u16>,
    shortcuts: RefCell<Shortcuts<T>>,
    /// Entries ever made. Those that are gone were evicted; a listener would make moka lock each key.
    made: u64,
    keys: PhantomData<K>,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Size {
    pub entries: u64,
    pub bytes: u64,
    pub evicted: u64,
}

/// A value's place in a tier, and the weight that the tier has for it.
struct Slot<T> {
    value: Arc<Mutex<T>>,
    tier: usize,
    weight: u32,
}

/// The entries that moka was last told of. They fill an eighth of a tier at most, so none is near eviction,
/// and their further uses need not go through moka, which costs more than the rest of a review's bookkeeping.
struct Shortcuts<T> {
    slots: HashMap<u64, Slot<T>>,
    /// In bytes, by tier.
    used: [u64; 3],
    room: [u64; 3],
}

/// A value taken out of its store. Holding no lock, it cannot deadlock when an object owns itself.
pub struct Taken<K, T> {
    key: K,
    value: T,
    slot: Option<Slot<T>>,
}

/// A plain LRU cache, bounded in bytes.
pub struct Recent<V>(Tier<V>);

/// Keys are hashes already.
#[derive(Default)]
pub struct KeyHasher(u64);

impl<K: Copy + Into<u64>, T: Kept> Store<K, T> {
    pub fn new(bytes: u64) -> Self {
        let sizes = [45, 35, 15].map(|percent| bytes * percent / 100);
        Self {
            tiers: sizes.map(tier),
            is_used: [false; 3],
            traces: vec![0; (bytes as usize / 40).max(1)],
            shortcuts: RefCell::new(Shortcuts {
                slots: HashMap::default(),
                used: [0; 3],
                room: sizes.map(|size| size / 8),
            }),
            made: 0,
            keys: PhantomData,
        }
    }

    /// The value for `key`, or a new one. It is missing from the store until `put` back.
    pub fn take(&self, key: K) -> Taken<K, T> {
        let slot = self.find(key.into());
        Taken {
            key,
            value: slot.as_ref().map(|slot| std::mem::take(&mut *slot.value.lock())).unwrap_or_default(),
            slot,
        }
    }

    pub fn put(&mut self, Taken { key, value, slot }: Taken<K, T>) {
        let key = key.into();
        let weight = weight_of(size_of::<T>() + value.heap_bytes());
        let usual_tier = slot.as_ref().map_or_else(|| self.trace(key), |slot| slot.tier);
        let tier = if value.is_suspect() { SUSPECT } else { usual_tier };
        let Some(old) = slot else {
            self.made += 1;
            return self.insert(key, Slot { value: Arc::new(Mutex::new(value)), tier, weight });
        };
        *old.value.lock() = value;
        if tier != old.tier {
            self.tiers[old.tier].invalidate(&key);
        }
        // moka weighs an entry only when it is inserted, so it gets room to grow.
        if tier != old.tier || weight > old.weight || weight < old.weight / 2 {
            self.insert(key, Slot { value: old.value, tier, weight: weight + weight / 4 });
        }
    }

    /// Looks at or changes a value without changing its size.
    pub fn peek<R>(&self, key: K, look: impl FnOnce(&mut T) -> R) -> Option<R> {
        self.find(key.into()).map(|slot| look(&mut slot.value.lock()))
    }

    pub fn size(&self) -> Size {
        self.tiers.iter().for_each(Cache::run_pending_tasks);
        let sum = |measure: fn(&Tier<Arc<Mutex<T>>>) -> u64| self.tiers.iter().map(measure).sum();
        let entries = sum(Cache::entry_count);
        Size { entries, bytes: sum(Cache::weighted_size), evicted: self.made.saturating_sub(entries) }
    }

    /// Notes a key that is not in the store, and gives its tier.
    fn trace(&mut self, key: u64) -> usize {
        let (position, trace) = (key as usize % self.traces.len(), (key >> 48) as u16 | 1);
        if std::mem::replace(&mut self.traces[position], trace) == trace { RETURNING } else { PASSING }
    }

    fn insert(&mut self, key: u64, slot: Slot<T>) {
        self.is_used[slot.tier] = true;
        self.tiers[slot.tier].insert(key, (slot.value.clone(), slot.weight));
        self.shortcuts.get_mut().add(key, slot);
    }

    fn find(&self, key: u64) -> Option<Slot<T>> {
        let mut shortcuts = self.shortcuts.borrow_mut();
        if let Some(slot) = shortcuts.slots.get(&key) {
            return Some(slot.clone());
        }
        if self.traces[key as usize % self.traces.len()] == 0 {
            return None;
        }
        let mut used = (0..self.tiers.len()).filter(|tier| self.is_used[*tier]);
        let slot =
            used.find_map(|tier| self.tiers[tier].get(&key).map(|(value, weight)| Slot { value, tier, weight }))?;
        shortcuts.add(key, slot.clone());
        Some(slot)
    }
}

impl<T> Shortcuts<T> {
    fn add(&mut self, key: u64, slot: Slot<T>) {
        self.used[slot.tier] += u64::from(slot.weight);
        if self.used[slot.tier] > self.room[slot.tier] || self.slots.len() == MAX_SHORTCUTS {
            self.slots.clear();
            self.used = [0; 3];
        } else {
            self.slots.insert(key, slot);
        }
    }
}

impl<T> Clone for Slot<T> {
    fn clone(&self) -> Self {
        Self { value: self.value.clone(), ..*self }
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

impl<K: Copy, T> Taken<K, T> {
    pub fn key(&self) -> K {
        self.key
    }
}

impl Add for Size {
    type Output = Self;
    fn add(self, other: Self) -> Self {
        Self {
            entries: self.entries + other.entries,
            bytes: self.bytes + other.bytes,
            evicted: self.evicted + other.evicted,
        }
    }
}

impl<K, T> Deref for Taken<K, T> {
    type Target = T;
    fn deref(&self) -> &T {
        &self.value
    }
}

impl<K, T> DerefMut for Taken<K, T> {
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
    struct Counter {
        count: u64,
    }

    impl Kept for Counter {
        fn heap_bytes(&self) -> usize {
            self.count as usize
        }

        fn is_suspect(&self) -> bool {
            self.count > 1000
        }
    }

    fn count(store: &mut Store<u64, Counter>, number: u64) -> u64 {
        let mut counter = store.take(xxhash_rust::xxh3::xxh3_64(&number.to_le_bytes()));
        counter.count += 1;
        let count = counter.count;
        store.put(counter);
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
