//! Turning rows of an array into 128-bit keys, equal where the rows' values are equal.

use std::ops::Range;

use xxhash_rust::xxh3::xxh3_128;

use crate::bits;

/// Rows are rewritten in blocks of about this size, which stay in the first-level cache.
const BLOCK_BYTES: usize = 4096;

/// Multiplying by an odd number spreads the bits and loses none.
pub(crate) const ODD: u128 = 0x9e37_79b9_7f4a_7c15_f39c_c060_5ced_c835;

#[derive(Clone, Copy)]
pub enum Element {
    /// Equal values have equal bytes: integers, text, bits that are already packed.
    Plain,
    Bool,
    Float32,
    Float64,
}

/// A row holds NaN or an infinity.
#[derive(Debug, PartialEq)]
pub struct NotFinite;

/// A C-ordered array, borrowed.
#[derive(Clone, Copy)]
pub struct Rows<'a> {
    pub bytes: &'a [u8],
    /// The bytes in one row; at least 1.
    pub width: usize,
    pub element: Element,
}

impl Rows<'_> {
    pub fn count(&self) -> usize {
        self.bytes.len() / self.width
    }

    /// Calls `emit` with the key of each row in `range`, in order.
    pub fn hash(&self, range: Range<usize>, mut emit: impl FnMut(u128)) -> Result<(), NotFinite> {
        let width = self.width;
        let bytes = &self.bytes[range.start * width..range.end * width];
        let mut scratch = Vec::<u64>::new();
        for block in bytes.chunks(BLOCK_BYTES.div_ceil(width) * width) {
            let (canonical, stride): (&[u8], _) = match self.element {
                Element::Plain => (block, width),
                Element::Bool => {
                    scratch.resize(block.len() / width * width.div_ceil(64), 0);
                    bits::pack(block, width, &mut scratch);
                    (bytemuck::cast_slice(&scratch), width.div_ceil(64) * 8)
                }
                Element::Float32 => {
                    let canonical = rewrite(block, &mut scratch, |bytes| {
                        let value = f32::from_ne_bytes(bytes);
                        ((value + 0.0).to_ne_bytes(), value.is_finite())
                    });
                    (canonical?, width)
                }
                Element::Float64 => {
                    let canonical = rewrite(block, &mut scratch, |bytes| {
                        let value = f64::from_ne_bytes(bytes);
                        ((value + 0.0).to_ne_bytes(), value.is_finite())
                    });
                    (canonical?, width)
                }
            };
            for row in canonical.chunks_exact(stride) {
                emit(xxh3_128(row));
            }
        }
        Ok(())
    }
}

/// Copies floats through `canonical`, where adding 0.0 turns -0.0 into 0.0.
fn rewrite<'s, const SIZE: usize>(
    block: &[u8],
    scratch: &'s mut Vec<u64>,
    canonical: impl Fn([u8; SIZE]) -> ([u8; SIZE], bool),
) -> Result<&'s [u8], NotFinite> {
    scratch.resize(block.len().div_ceil(8), 0);
    let copy: &mut [u8] = &mut bytemuck::cast_slice_mut(scratch)[..block.len()];
    let mut all_finite = true;
    for (slot, &value) in copy.as_chunks_mut().0.iter_mut().zip(block.as_chunks().0) {
        let finite;
        (*slot, finite) = canonical(value);
        all_finite &= finite;
    }
    if all_finite { Ok(copy) } else { Err(NotFinite) }
}

/// Appends the keys of the (observation, action) pairs in `range` to the empty `keys`.
pub fn hash_pairs(
    observations: Rows,
    actions: Rows,
    range: Range<usize>,
    keys: &mut Vec<u128>,
) -> Result<(), NotFinite> {
    observations.hash(range.clone(), |key| keys.push(key))?;
    if let (Element::Plain, 8) = (actions.element, actions.width) {
        // The usual case needs no second hash: distinct actions move a key by distinct amounts.
        for (key, &action) in keys.iter_mut().zip(&actions.bytes.as_chunks().0[range]) {
            *key = key.wrapping_add(u128::from(u64::from_ne_bytes(action)).wrapping_mul(ODD));
        }
        return Ok(());
    }
    let mut row = 0;
    actions.hash(range, |action| {
        // The factor keeps (x, y) apart from (y, x).
        keys[row] = keys[row].wrapping_mul(3).wrapping_add(action);
        row += 1;
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn keys(values: &[f32]) -> Result<Vec<u128>, NotFinite> {
        let rows = Rows {
            bytes: bytemuck::cast_slice(values),
            width: 4,
            element: Element::Float32,
        };
        let mut keys = Vec::new();
        rows.hash(0..rows.count(), |key| keys.push(key))?;
        Ok(keys)
    }

    #[test]
    fn both_zeros_have_one_key() {
        let keys = keys(&[0.0, -0.0, f32::from_bits(1)]).unwrap();
        assert_eq!(keys[0], keys[1]);
        assert_ne!(keys[0], keys[2]);
    }

    #[test]
    fn nan_and_infinity_are_refused() {
        assert_eq!(keys(&[1.0, f32::NAN]), Err(NotFinite));
        assert_eq!(keys(&[f32::NEG_INFINITY]), Err(NotFinite));
    }
}
