//! A frequency spectrum, and the estimates that depend on nothing else. Entropies are in nats.

use std::collections::BTreeMap;

/// How many distinct things were seen how often.
pub struct Spectrum {
    /// (times seen, things seen that often), by rising times.
    pub entries: Vec<(u64, u64)>,
}

impl Spectrum {
    /// From the times that each thing was seen. Zeros are ignored.
    pub fn of(counts: impl IntoIterator<Item = u32>) -> Self {
        let mut small = [0; 1024];
        let mut large = BTreeMap::new();
        for count in counts {
            match small.get_mut(count as usize) {
                Some(things) => *things += 1,
                None => *large.entry(u64::from(count)).or_default() += 1,
            }
        }
        let all = (0..).zip(small).chain(large);
        let entries = all.filter(|&(times, things)| times > 0 && things > 0);
        Self {
            entries: entries.collect(),
        }
    }

    pub fn rows(&self) -> u64 {
        self.entries
            .iter()
            .map(|(times, things)| times * things)
            .sum()
    }

    pub fn distinct(&self) -> u64 {
        self.entries.iter().map(|(_, things)| things).sum()
    }

    fn singletons(&self) -> u64 {
        match self.entries.first() {
            Some(&(1, things)) => things,
            _ => 0,
        }
    }

    /// Sums a function of the times seen over all things.
    fn sum(&self, mut term: impl FnMut(u64) -> f64) -> f64 {
        (self.entries.iter()).fold(0.0, |sum, &(times, things)| {
            sum + things as f64 * term(times)
        })
    }

    pub fn plug_in_entropy(&self) -> f64 {
        let rows = self.rows() as f64;
        let entropy = self.sum(|times| times as f64 / rows * (rows / times as f64).ln());
        // Rounding must not carry exp(entropy) past the number of distinct things.
        let distinct = self.distinct().max(1) as f64;
        let mut ceiling = distinct.ln();
        while ceiling.exp() > distinct {
            ceiling = ceiling.next_down();
        }
        entropy.min(ceiling)
    }

    /// The plug-in estimate with its first-order bias added back (Miller 1955).
    pub fn miller_madow_entropy(&self) -> f64 {
        self.plug_in_entropy() + (self.distinct() as f64 - 1.0) / (2.0 * self.rows() as f64)
    }

    /// Shares shrunk by the unseen mass, each weighted by its chance of being seen at all
    /// (Chao and Shen 2003).
    pub fn chao_shen_entropy(&self) -> f64 {
        let rows = self.rows() as f64;
        // If everything was seen once, the estimated coverage would be 0.
        let coverage = 1.0 - (self.singletons() as f64).min(rows - 1.0) / rows;
        self.sum(|times| {
            let share = coverage * times as f64 / rows;
            share * share.ln() / (rows * (-share).ln_1p()).exp_m1()
        })
    }

    /// The chance that one more row shows something new (Good 1953).
    pub fn unseen_mass(&self) -> f64 {
        self.singletons() as f64 / self.rows() as f64
    }

    /// The expected number of distinct things in `sample` rows drawn without replacement
    /// (Hurlbert 1971).
    pub fn rarefied(&self, sample: u64) -> f64 {
        let rows = self.rows();
        // The chance that the sample misses `copies` given rows.
        let (mut missed, mut copies) = (1.0, 0);
        self.sum(|times| {
            while copies < times && missed > f64::EPSILON / 4.0 {
                missed *= (rows - copies).saturating_sub(sample) as f64 / (rows - copies) as f64;
                copies += 1;
            }
            1.0 - missed
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn assert_close(got: f64, expected: f64) {
        assert!((got - expected).abs() < 1e-9, "{got} is not {expected}");
    }

    #[test]
    fn estimates_match_values_worked_out_by_hand() {
        let spectrum = Spectrum::of([1, 0, 2, 1]);
        let plug_in = 1.5 * 2_f64.ln();
        assert_close(spectrum.plug_in_entropy(), plug_in);
        assert_close(spectrum.miller_madow_entropy(), plug_in + 0.25);
        assert_close(spectrum.unseen_mass(), 0.5);
        // Shares of 1/8, 1/8 and 1/4, seen with chances 1695/4096 and 175/256.
        let chao_shen = 2_f64.ln() * (0.75 * 4096.0 / 1695.0 + 0.5 * 256.0 / 175.0);
        assert_close(spectrum.chao_shen_entropy(), chao_shen);
        // One of the six ways to draw two rows finds the same thing twice.
        for (sample, expected) in [(0, 0.0), (1, 1.0), (2, 11.0 / 6.0), (4, 3.0)] {
            assert_close(spectrum.rarefied(sample), expected);
        }
    }

    #[test]
    fn one_thing_has_no_entropy() {
        for times in [1, 5000] {
            let spectrum = Spectrum::of([times]);
            assert_eq!(spectrum.plug_in_entropy(), 0.0);
            assert_eq!(spectrum.miller_madow_entropy(), 0.0);
            assert_eq!(spectrum.chao_shen_entropy(), 0.0);
        }
    }

    #[test]
    fn the_plug_in_estimate_never_passes_the_log_of_the_count() {
        for things in 1..500 {
            assert!(Spectrum::of(vec![3; things]).plug_in_entropy().exp() <= things as f64);
        }
    }
}
