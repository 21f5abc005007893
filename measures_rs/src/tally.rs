//! Counting pairs and transitions, once states and actions have dense ids.

use std::convert::Infallible;

use crate::{labels::Labeller, spectrum::Spectrum};

/// The successor of a step whose outcome was not recorded.
pub const UNKNOWN: u32 = u32::MAX;

/// Parallel columns with at least one row.
pub struct Steps<'a> {
    pub states: &'a [u32],
    pub actions: &'a [u32],
    pub successors: &'a [u32],
    pub rewards: Option<&'a [f64]>,
}

pub struct Tally {
    pub states: Spectrum,
    pub pairs: Spectrum,
    /// The entropy of (reward, successor) given the pair, over steps with a known successor.
    pub outcome_entropy: Option<f64>,
    /// The chance that another visit to a step's state took another action, over the steps whose
    /// state has another visit.
    pub action_variety: Option<f64>,
}

/// Dense ids for exact keys.
fn label(rows: usize, key: impl Fn(usize) -> u128 + Sync) -> Vec<u32> {
    let mut labeller = Labeller::default();
    let Ok(()) = labeller.extend(rows, |range, keys| {
        keys.extend(range.map(|row| spread(key(row))));
        Ok::<_, Infallible>(())
    });
    labeller.ids()
}

/// Mixes the bits for the tables' sake. Each step can be undone, so no two keys ever merge.
fn spread(key: u128) -> u128 {
    const ODD: u128 = 0x9e37_79b9_7f4a_7c15_f39c_c060_5ced_c835;
    let product = (key ^ key >> 64).wrapping_mul(ODD);
    product ^ product >> 64
}

fn counts(ids: &[u32]) -> Vec<u32> {
    let mut counts = vec![0; ids.iter().max().map_or(0, |&id| id as usize + 1)];
    for &id in ids {
        counts[id as usize] += 1;
    }
    counts
}

/// The row where each id first appears, given ids in order of first appearance.
fn first_rows(ids: &[u32]) -> impl Iterator<Item = usize> {
    let mut next = 0;
    (0..ids.len()).filter(move |&row| {
        let new = ids[row] == next;
        next += u32::from(new);
        new
    })
}

impl Steps<'_> {
    pub fn tally(&self) -> Tally {
        let pairs = label(self.states.len(), |row| {
            u128::from(self.states[row]) << 32 | u128::from(self.actions[row])
        });
        let (state_counts, pair_counts) = (counts(self.states), counts(&pairs));
        Tally {
            outcome_entropy: self.outcome_entropy(&pairs, &pair_counts),
            action_variety: self.action_variety(&state_counts, &pairs, &pair_counts),
            states: Spectrum::of(state_counts),
            pairs: Spectrum::of(pair_counts),
        }
    }

    fn action_variety(&self, visits: &[u32], pairs: &[u32], pair_counts: &[u32]) -> Option<f64> {
        let (mut differing, mut steps) = (0.0, 0.0);
        for (row, &same) in first_rows(pairs).zip(pair_counts) {
            let visits = visits[self.states[row] as usize];
            if visits > 1 {
                differing += f64::from(same) * f64::from(visits - same) / f64::from(visits - 1);
                steps += f64::from(same);
            }
        }
        (steps > 0.0).then(|| differing / steps)
    }

    fn outcome_entropy(&self, pairs: &[u32], pair_counts: &[u32]) -> Option<f64> {
        let transitions = label(pairs.len(), |row| {
            let reward = self.rewards.map_or(0.0, |rewards| rewards[row] + 0.0);
            u128::from(reward.to_bits()) << 64
                | u128::from(pairs[row]) << 32
                | u128::from(self.successors[row])
        });
        let mut transition_counts = counts(&transitions);
        let mut known_counts = pair_counts.to_vec();
        for row in (0..pairs.len()).filter(|&row| self.successors[row] == UNKNOWN) {
            transition_counts[transitions[row] as usize] -= 1;
            known_counts[pairs[row] as usize] -= 1;
        }
        let (joint, given) = (Spectrum::of(transition_counts), Spectrum::of(known_counts));
        (joint.rows() > 0).then(|| (joint.plug_in_entropy() - given.plug_in_entropy()).max(0.0))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_small_log_gives_the_values_worked_out_by_hand() {
        let steps = Steps {
            states: &[0, 0, 0, 1, 0],
            actions: &[0, 0, 1, 0, 0],
            successors: &[0, 0, 1, 0, UNKNOWN],
            rewards: Some(&[0.0, 1.0, 0.0, 0.0, 0.0]),
        };
        let tally = steps.tally();
        assert_eq!(tally.states.entries, [(1, 1), (4, 1)]);
        assert_eq!(tally.pairs.entries, [(1, 2), (3, 1)]);
        // Three of the six pairs of visits to state 0 differ.
        assert_eq!(tally.action_variety, Some(0.5));
        // Half of the known steps have two equally likely rewards.
        assert!((tally.outcome_entropy.unwrap() - 0.5 * 2_f64.ln()).abs() < 1e-12);
    }

    #[test]
    fn one_step_with_no_successor_leaves_both_undefined() {
        let steps = Steps {
            states: &[0],
            actions: &[0],
            successors: &[UNKNOWN],
            rewards: None,
        };
        let tally = steps.tally();
        assert_eq!((tally.outcome_entropy, tally.action_variety), (None, None));
    }
}
