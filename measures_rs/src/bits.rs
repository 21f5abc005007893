//! Packing booleans to bits, which leaves the hash an eighth of the bytes to read.

/// Packs rows of `width` bytes, each into `width.div_ceil(64)` words. Any byte but 0 is true.
pub fn pack(rows: &[u8], width: usize, words: &mut [u64]) {
    #[cfg(target_arch = "x86_64")]
    {
        if is_x86_feature_detected!("avx512bw") {
            // SAFETY: the processor has the feature.
            return unsafe { x86::pack_avx512(rows, width, words) };
        }
        if is_x86_feature_detected!("avx2") {
            // SAFETY: the processor has the feature.
            return unsafe { x86::pack_avx2(rows, width, words) };
        }
    }
    pack_with(rows, width, words, portable_word);
}

#[inline(always)]
fn pack_with(rows: &[u8], width: usize, words: &mut [u64], word: impl Fn(&[u8; 64]) -> u64) {
    let words_per_row = width.div_ceil(64);
    let last_word_mask = u64::MAX >> (words_per_row * 64 - width);
    for (row, packed) in words.chunks_exact_mut(words_per_row).enumerate() {
        // Reading on into the next row and masking it off is faster than a short read.
        let (whole, rest) = rows[row * width..].as_chunks();
        for (slot, bytes) in packed.iter_mut().zip(whole) {
            *slot = word(bytes);
        }
        if let Some(slot) = packed.get_mut(whole.len()) {
            *slot = short_word(rest);
        }
        packed[words_per_row - 1] &= last_word_mask;
    }
}

#[cold]
fn short_word(bytes: &[u8]) -> u64 {
    (bytes.iter().rev()).fold(0, |word, &byte| word << 1 | u64::from(byte != 0))
}

fn portable_word(bytes: &[u8; 64]) -> u64 {
    const LOW_SEVEN: u64 = 0x7f7f_7f7f_7f7f_7f7f;
    // The product moves the lowest bit of each byte into the top byte, in order.
    const GATHER: u64 = 0x0102_0408_1020_4080;
    bytes.as_chunks().0.iter().rev().fold(0, |word, &eight| {
        let eight = u64::from_le_bytes(eight);
        let not_zero = (((eight & LOW_SEVEN) + LOW_SEVEN) | eight) & !LOW_SEVEN;
        word << 8 | (not_zero >> 7).wrapping_mul(GATHER) >> 56
    })
}

#[cfg(target_arch = "x86_64")]
mod x86 {
    use std::arch::x86_64::*;

    /// Without asking ahead, the loads stall while each block of rows is being hashed.
    const PREFETCH_BYTES: usize = 8192;

    #[target_feature(enable = "avx512bw")]
    pub fn pack_avx512(rows: &[u8], width: usize, words: &mut [u64]) {
        super::pack_with(rows, width, words, |bytes| {
            _mm_prefetch::<_MM_HINT_T0>(bytes.as_ptr().wrapping_add(PREFETCH_BYTES).cast());
            // SAFETY: `bytes` is 64 bytes long, and the load needs no alignment.
            let vector = unsafe { _mm512_loadu_si512(bytes.as_ptr().cast()) };
            _mm512_test_epi8_mask(vector, vector)
        });
    }

    #[target_feature(enable = "avx2")]
    pub fn pack_avx2(rows: &[u8], width: usize, words: &mut [u64]) {
        super::pack_with(rows, width, words, |bytes| {
            _mm_prefetch::<_MM_HINT_T0>(bytes.as_ptr().wrapping_add(PREFETCH_BYTES).cast());
            let [low, high] = bytemuck::cast::<_, [__m256i; 2]>(*bytes).map(|half| {
                let zeros = _mm256_cmpeq_epi8(half, _mm256_setzero_si256());
                u64::from(!_mm256_movemask_epi8(zeros) as u32)
            });
            high << 32 | low
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_path_packs_like_the_plain_loop() {
        for width in 1..200_usize {
            let byte = |at: usize| [0, 1, 0, 128, 255][at * at / 7 % 5];
            let rows: Vec<u8> = (0..5 * width).map(byte).collect();
            let plain = |row| <[u8]>::chunks(row, 64).map(short_word);
            let expected: Vec<u64> = rows.chunks(width).flat_map(plain).collect();
            let check = |path: &dyn Fn(&mut [u64])| {
                let mut words = vec![7; expected.len()];
                path(&mut words);
                assert_eq!(words, expected, "width {width}");
            };
            check(&|words| pack(&rows, width, words));
            check(&|words| pack_with(&rows, width, words, portable_word));
            #[cfg(target_arch = "x86_64")]
            if is_x86_feature_detected!("avx2") {
                // SAFETY: the processor has the feature.
                check(&|words| unsafe { x86::pack_avx2(&rows, width, words) });
            }
        }
    }
}
