//! The heavy part of offlens's measures.
//!
//! Rows become 128-bit keys (`rows`), keys become counts or dense ids (`labels`), and ids become
//! frequency spectra (`tally`), of which the entropies are cheap functions (`spectrum`).
//! No result depends on the number of threads.

mod bits;
pub mod labels;
#[cfg(feature = "python")]
mod python;
pub mod rows;
pub mod spectrum;
pub mod tally;
mod threads;
