//! Threads that start when there is enough work, and end with their owner.
//!
//! A global pool would hang in a process that forks afterwards.

use std::sync::OnceLock;

use rayon::{ThreadPool, ThreadPoolBuilder, prelude::*};

const MOST_ROWS_FOR_ONE_THREAD: usize = 1 << 15;

#[derive(Default)]
pub struct Threads(OnceLock<Option<ThreadPool>>);

impl Threads {
    /// Runs tasks that together cover `rows` rows, with scratch space that they reuse.
    pub fn map<S: Default, T: Send>(
        &self,
        tasks: usize,
        rows: usize,
        task: impl Fn(&mut S, usize) -> T + Sync,
    ) -> Vec<T> {
        if rows > MOST_ROWS_FOR_ONE_THREAD
            && let Some(pool) = self.0.get_or_init(|| ThreadPoolBuilder::new().build().ok())
        {
            return pool.install(|| {
                (0..tasks)
                    .into_par_iter()
                    .map_init(S::default, &task)
                    .collect()
            });
        }
        let mut scratch = S::default();
        (0..tasks).map(|at| task(&mut scratch, at)).collect()
    }
}
