//! Counting pairs and transitions, once states and actions have dense ids.

use std::convert::Infallible;

use crate::{labels::Labeller, rows::ODD, spectrum::Spectrum};

/// The successor of a step whose outcome was not recorded.
pub const UNKNOWN: u32 = u32::MAX;

const TABLE_SLOTS_PER_ROW: usize = 4;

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
    let product = (key ^ key >> 64).wrapping_mul(ODD);
    product ^ product >> 64
}

fn id_count(ids: &[u32]) -> usize {
    ids.iter().copied().max().map_or(0, |id| id as usize + 1)
}

/// What is known of one (state, action) pair.
struct Pair {
    state: u32,
    count: u32,
    /// The steps whose outcome is the first one that was recorded for this pair.
    usual: u32,
    successor: u32,
    reward: f64,
}

impl Steps<'_> {
    pub fn tally(&self) -> Tally {
        let (states, actions) = (id_count(self.states), id_count(self.actions));
        let rows = self.states.len();
        let slot = |row: usize| self.states[row] as usize * actions + self.actions[row] as usize;
        if states * actions <= TABLE_SLOTS_PER_ROW * rows {
            // States are numbered as they appear, so a plain table is mostly read in order.
            return self.tally_by(states, states * actions, slot);
        }
        let ids = label(rows, |row| slot(row) as u128);
        self.tally_by(states, id_count(&ids), |row| ids[row] as usize)
    }

    fn reward(&self, row: usize) -> f64 {
        self.rewards.map_or(0.0, |rewards| rewards[row] + 0.0)
    }

    /// `slot` gives each pair its own number below `slots`.
    fn tally_by(&self, states: usize, slots: usize, slot: impl Fn(usize) -> usize) -> Tally {
        let mut numbers = vec![0_u32; slots]; // Counting from 1; 0 is a pair not yet seen.
        let mut pairs = Vec::with_capacity(slots.min(self.states.len()));
        // Most steps repeat their pair's first outcome, so only the others need hashing.
        let mut unusual = Vec::new();
        for (row, (&state, &successor)) in self.states.iter().zip(self.successors).enumerate() {
            let (number, reward) = (&mut numbers[slot(row)], self.reward(row));
            if *number == 0 {
                let usual = u32::from(successor != UNKNOWN);
                pairs.push(Pair {
                    state,
                    count: 1,
                    usual,
                    successor,
                    reward,
                });
                *number = pairs.len() as u32;
                continue;
            }
            let pair = &mut pairs[*number as usize - 1];
            pair.count += 1;
            if successor == UNKNOWN {
                continue;
            }
            if pair.usual == 0 {
                (pair.successor, pair.reward) = (successor, reward);
            }
            if (pair.successor, pair.reward) == (successor, reward) {
                pair.usual += 1;
            } else {
                unusual.push((*number - 1, row as u32));
            }
        }
        drop(numbers);
        let mut visits = vec![0; states];
        for pair in &pairs {
            visits[pair.state as usize] += pair.count;
        }
        Tally {
            outcome_entropy: self.outcome_entropy(&pairs, &unusual),
            action_variety: action_variety(&pairs, &visits),
            pairs: Spectrum::of(pairs.iter().map(|pair| pair.count)),
            states: Spectrum::of(visits),
        }
    }

    /// `unusual` holds the pair and the row of each step that `Pair::usual` leaves out.
    fn outcome_entropy(&self, pairs: &[Pair], unusual: &[(u32, u32)]) -> Option<f64> {
        let transitions = label(unusual.len(), |at| {
            let (pair, row) = unusual[at];
            u128::from(self.reward(row as usize).to_bits()) << 64
                | u128::from(pair) << 32
                | u128::from(self.successors[row as usize])
        });
        let usual = pairs.iter().map(|pair| pair.usual);
        let mut known: Vec<u32> = usual.clone().collect();
        let mut others = vec![0; id_count(&transitions)];
        for (&(pair, _), &transition) in unusual.iter().zip(&transitions) {
            known[pair as usize] += 1;
            others[transition as usize] += 1;
        }
        let (joint, given) = (Spectrum::of(usual.chain(others)), Spectrum::of(known));
        (joint.rows() > 0).then(|| (joint.plug_in_entropy() - given.plug_in_entropy()).max(0.0))
    }
}

fn action_variety(pairs: &[Pair], visits: &[u32]) -> Option<f64> {
    let (mut differing, mut steps) = (0.0, 0.0);
    for pair in pairs {
        let (same, visits) = (pair.count, visits[pair.state as usize]);
        if visits > 1 {
            differing += f64::from(same) * f64::from(visits - same) / f64::from(visits - 1);
            steps += f64::from(same);
        }
    }
    (steps > 0.0).then(|| differing / steps)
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
