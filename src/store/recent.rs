//! A plain LRU cache, bounded in bytes.

use hashlink::LruCache;

/// What the map and the allocator spend on each entry.
const OVERHEAD: usize = 160;

pub struct Recent<V> {
    entries: LruCache<u64, (V, usize), foldhash::fast::RandomState>,
    bytes: usize,
    most_bytes: usize,
}

impl<V> Recent<V> {
    pub fn new(most_bytes: usize) -> Self {
        Self { entries: LruCache::with_hasher(usize::MAX, Default::default()), bytes: 0, most_bytes }
    }

    pub fn get(&mut self, key: u64) -> Option<&V> {
        self.entries.get(&key).map(|(value, _)| value)
    }

    /// Gives the entries that had to make room.
    pub fn insert(&mut self, key: u64, bytes: usize, value: V) -> Vec<(u64, V)> {
        self.bytes += bytes + OVERHEAD;
        self.bytes -= self.entries.insert(key, (value, bytes + OVERHEAD)).map_or(0, |(_, bytes)| bytes);
        let evict = || {
            let (key, (value, bytes)) = (self.bytes > self.most_bytes).then(|| self.entries.remove_lru())??;
            self.bytes -= bytes;
            Some((key, value))
        };
        std::iter::from_fn(evict).collect()
    }

    pub fn remove(&mut self, key: u64) {
        self.bytes -= self.entries.remove(&key).map_or(0, |(_, bytes)| bytes);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_least_recently_used_make_room_and_what_is_replaced_or_removed_takes_none() {
        let mut recent = Recent::new(3 * (100 + OVERHEAD));
        for key in [1, 2, 3, 3] {
            assert_eq!(recent.insert(key, 100, key), []);
        }
        assert_eq!(recent.get(1), Some(&1));
        assert_eq!(recent.insert(4, 101, 4), [(2, 2), (3, 3)]);
        recent.remove(4);
        assert_eq!([5, 6].map(|key| recent.insert(key, 100, key).len()), [0, 0]);
    }
}
