//! Counting distinct keys, and numbering them in order of first appearance.
//!
//! One table of all keys would miss the cache on most rows. So each chunk of rows first drops its
//! own repeats, then splits the rest into parts by their top byte; each part gets a small table.

use std::ops::Range;

use hashbrown::{HashTable, hash_table::Entry};

use crate::threads::Threads;

const CHUNK_ROWS: usize = 1 << 14;
const PARTS: usize = 256;

/// Numbers well-mixed keys in order of first appearance.
#[derive(Default)]
struct Interner {
    ids: HashTable<u32>,
    keys: Vec<u128>,
}

impl Interner {
    fn reset(&mut self, capacity: usize) {
        self.keys.clear();
        self.ids.clear();
        self.ids.reserve(capacity, |_| unreachable!("it is empty"));
    }

    #[inline]
    fn id(&mut self, key: u128) -> u32 {
        let Self { ids, keys } = self;
        let key_of = |&id: &u32| keys[id as usize];
        match ids.entry(key as u64, |id| key_of(id) == key, |id| key_of(id) as u64) {
            Entry::Occupied(seen) => *seen.get(),
            Entry::Vacant(slot) => {
                keys.push(key);
                *slot.insert(keys.len() as u32 - 1).get()
            }
        }
    }
}

struct Chunk {
    /// The chunk's distinct keys, grouped by part.
    keys: Vec<u128>,
    /// Where each part starts in `keys`.
    starts: [u16; PARTS + 1],
    /// Where each row's key is in `keys`.
    places: Vec<u16>,
}

impl Chunk {
    fn new(row_keys: &[u128], interner: &mut Interner) -> Self {
        let part = |key: u128| (key >> 120) as usize;
        interner.reset(2 * row_keys.len());
        let mut places: Vec<u16> = row_keys.iter().map(|&k| interner.id(k) as u16).collect();
        let mut starts = [0; PARTS + 1];
        for &key in &interner.keys {
            starts[part(key) + 1] += 1;
        }
        for at in 0..PARTS {
            starts[at + 1] += starts[at];
        }
        let mut next = starts;
        let mut keys = vec![0; interner.keys.len()];
        let place = |&key: &u128| {
            let at = next[part(key)];
            next[part(key)] += 1;
            keys[at as usize] = key;
            at
        };
        let moved: Vec<u16> = interner.keys.iter().map(place).collect();
        for place in &mut places {
            *place = moved[*place as usize];
        }
        Self {
            keys,
            starts,
            places,
        }
    }

    fn part(&self, part: usize) -> &[u128] {
        &self.keys[self.starts[part] as usize..self.starts[part + 1] as usize]
    }
}

/// Collects the keys of fewer than 2^32 rows, in as many batches as the caller likes.
#[derive(Default)]
pub struct Labeller {
    chunks: Vec<Chunk>,
    threads: Threads,
}

impl Labeller {
    /// Adds `rows` rows; `hash` pushes the keys of a range of them.
    pub fn extend<E: Send>(
        &mut self,
        rows: usize,
        hash: impl Fn(Range<usize>, &mut Vec<u128>) -> Result<(), E> + Sync,
    ) -> Result<(), E> {
        let chunks = self
            .threads
            .map(rows.div_ceil(CHUNK_ROWS), rows, |scratch, chunk| {
                let (keys, interner): &mut (Vec<u128>, Interner) = scratch;
                keys.clear();
                hash(chunk * CHUNK_ROWS..rows.min((chunk + 1) * CHUNK_ROWS), keys)?;
                Ok(Chunk::new(keys, interner))
            });
        for chunk in chunks {
            self.chunks.push(chunk?);
        }
        Ok(())
    }

    pub fn count(&self) -> usize {
        if let [only] = &self.chunks[..] {
            return only.keys.len();
        }
        self.intern_parts().iter().map(|part| part.1).sum()
    }

    /// An id for each row, counting up from 0 in order of first appearance.
    pub fn ids(self) -> Vec<u32> {
        const UNSEEN: u32 = u32::MAX;
        let parts = self.intern_parts();
        let mut ids = Vec::with_capacity(self.chunks.iter().map(|c| c.places.len()).sum());
        let mut numbers = vec![UNSEEN; parts.iter().map(|part| part.1).sum()];
        let mut cursors = [0; PARTS];
        let mut slots = Vec::new();
        let mut distinct = 0;
        for chunk in self.chunks {
            slots.clear();
            let mut offset = 0;
            for (part, (local_ids, count)) in parts.iter().enumerate() {
                let taken = &local_ids[cursors[part]..][..chunk.part(part).len()];
                slots.extend(taken.iter().map(|&id| offset + id));
                cursors[part] += taken.len();
                offset += *count as u32;
            }
            ids.extend(chunk.places.iter().map(|&place| {
                let number = &mut numbers[slots[place as usize] as usize];
                let new = *number == UNSEEN;
                *number = (*number).min(distinct);
                distinct += u32::from(new);
                *number
            }));
        }
        ids
    }

    /// For each part: its keys' ids within the part, chunk after chunk, and how many are distinct.
    fn intern_parts(&self) -> Vec<(Vec<u32>, usize)> {
        let work = self.chunks.iter().map(|chunk| chunk.keys.len()).sum();
        self.threads
            .map(PARTS, work, |interner: &mut Interner, part| {
                let size = self.chunks.iter().map(|chunk| chunk.part(part).len()).sum();
                interner.reset(2 * size);
                let mut ids = Vec::with_capacity(size);
                for chunk in &self.chunks {
                    ids.extend(chunk.part(part).iter().map(|&key| interner.id(key)));
                }
                (ids, interner.keys.len())
            })
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use xxhash_rust::xxh3::xxh3_128;

    use super::*;

    #[test]
    fn ids_match_a_plain_map_however_the_rows_are_batched() {
        for (rows, distinct) in [(0, 1), (100, 7), (70_000, 3), (70_000, 50_021_usize)] {
            let key = |row: usize| xxh3_128(&(row * 31 % distinct).to_le_bytes());
            let keys: Vec<u128> = (0..rows).map(key).collect();
            let mut seen = HashMap::new();
            let first_seen = |key| {
                let next = seen.len() as u32;
                *seen.entry(key).or_insert(next)
            };
            let expected: Vec<u32> = keys.iter().map(first_seen).collect();
            for batch_rows in [999, usize::MAX] {
                let mut labeller = Labeller::default();
                for batch in keys.chunks(batch_rows) {
                    let copy = |range, keys: &mut Vec<u128>| {
                        keys.extend_from_slice(&batch[range]);
                        Ok::<_, ()>(())
                    };
                    labeller.extend(batch.len(), copy).unwrap();
                }
                assert_eq!(labeller.count(), seen.len());
                assert_eq!(labeller.ids(), expected);
            }
        }
    }
}
