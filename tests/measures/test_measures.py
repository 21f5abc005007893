import json
import math
from collections import Counter

import numpy as np
import pytest
from pytest import approx
from scipy import stats

from measured import cloud, make
from offlens import InputError, Measures, Reference, measure
from offlens.formats.native.parquet import write_dataset
from offlens.formats.native.stream import stream_file
from offlens.measures import state_ids
from offlens.measures.coverage import Coverage
from offlens.measures.returns import student_t_975


def entropy(things):
    return stats.entropy(list(Counter(things).values()))


def three_episodes(**fields):
    """Terminated, cut and truncated; only the last has a final observation."""
    return make(
        [5, 6, 5, 7, 5, 6],
        rewards=[1, 2, 100, 100, 3, 4],
        stops=[2, 4, 6],
        endings=np.array([0, 2, 1], np.uint8),
        final_observations=np.array([0, 0, 9]),
        has_final=np.array([False, False, True]),
        **fields,
    )


def test_returns_and_tq_leave_out_the_cut_episode():
    found = measure(three_episodes(), min_return=1, max_return=3)
    assert (found.steps, found.episodes, found.mean_return, found.tq) == (6, 2, 5, 2)
    assert found.return_std == approx(math.sqrt(8))
    assert (found.return_min, found.return_q1, found.return_max) == (3, 4, 7)
    # A missed episode may lie at the scale's low end, or at the greatest return.
    below, above = (math.hypot(12.706205, (1 - math.sqrt(0.025)) * reach) for reach in (2, 1))
    assert (found.tq_low, found.tq_high) == approx((2 - below, 2 + above))
    assert measure(three_episodes(), discount=0.5).mean_return == (2 + 5) / 2
    assert measure(three_episodes(), discount=0).mean_return == (1 + 3) / 2


def test_student_t_matches_scipy():
    for freedom in [*range(1, 40), 1000, 10**7]:
        assert student_t_975(freedom) == approx(stats.t.ppf(0.975, freedom), abs=1e-3)


def test_stored_reference_scores_serve_undiscounted_returns_only():
    dataset = three_episodes(origin={"min_return": 0, "max_return": 10})
    assert measure(dataset).tq == measure(three_episodes(), dataset).tq == 0.5
    assert measure(dataset, max_return=20).tq == 0.25
    assert measure(dataset, discount=0.9).tq is None


@pytest.mark.parametrize(
    ("dataset", "bounds", "reason"),
    [
        (three_episodes(), {}, "pass min_return and max_return"),
        (make([1], rewards=[1], origin={"max_return": 2}), {"min_return": 2}, "is not above"),
        (make([1, 2]), {"min_return": 0, "max_return": 1}, "no rewards"),
        (make([1], rewards=[1], endings=np.array([2], np.uint8)), {}, "no episode is whole"),
    ],
)
def test_an_absent_measure_comes_with_its_reason(dataset, bounds, reason):
    found = measure(dataset, **bounds)
    assert found.tq is found.tq_low is found.saco is None
    assert reason in found.notes[0]
    assert "pass reference" in found.notes[1]
    assert Measures(**json.loads(json.dumps(found.to_dict(), allow_nan=False))) == found


def test_a_successor_never_comes_from_the_next_episode():
    states, successors = state_ids(three_episodes())
    assert states.tolist() == [0, 1, 0, 2, 0, 1]
    assert successors.tolist() == [1, -1, 2, -1, 1, 3]


@pytest.mark.parametrize(("states", "actions"), [(30, 3), (3000, 2), (2000, 500)])
def test_counts_and_entropies_match_plain_python(states, actions):
    random, rows = np.random.default_rng(0), 40_000
    seen, taken, paid = (random.zipf(1.3, rows) % size for size in (states, actions, 2))
    found = measure(make(seen, taken, paid))
    pairs = list(zip(seen.tolist(), taken.tolist(), strict=True))
    transitions = zip(pairs, paid.tolist(), [*seen[1:].tolist(), "end"], strict=True)
    assert (found.unique_states, found.unique_state_actions) == (len(set(seen)), len(set(pairs)))
    assert (found.state_entropy, found.entropy) == approx((entropy(seen), entropy(pairs)))
    assert found.transition_entropy == approx(entropy(transitions))
    counts = sorted(Counter(pairs).values(), reverse=True)
    assert found.unseen_mass == counts.count(1) / rows
    curve = found.occupancy_curve
    assert (curve["rank"][0], curve["rank"][-1]) == (1, len(counts))
    assert curve["share"] == [counts[rank - 1] / rows for rank in curve["rank"]]


def test_the_corrections_come_nearer_to_a_known_entropy():
    found = measure(make(np.random.default_rng(0).integers(5000, size=10_000)))
    truth = math.log(5000)
    assert truth - 0.35 < found.entropy < truth - 0.25
    assert found.entropy_miller_madow == approx(truth, abs=0.1)
    assert abs(found.entropy_chao_shen - truth) < abs(found.entropy - truth)
    # Chao-Shen overshoots on a flat distribution, by what Poisson counts of mean 2 predict.
    times = np.arange(1, 30)
    shrunk = times * (1 - math.exp(-2))
    terms = shrunk / 10_000 * np.log(10_000 / shrunk) / (1 - np.exp(-shrunk))
    assert found.entropy_chao_shen == approx(5000 * stats.poisson.pmf(times, 2) @ terms, abs=0.05)
    assert found.unseen_mass == approx(math.exp(-2), abs=0.01)


def test_every_estimator_finds_the_entropy_of_a_well_sampled_distribution():
    found = measure(make(np.random.default_rng(0).geometric(0.5, 50_000)))
    estimates = found.entropy, found.entropy_miller_madow, found.entropy_chao_shen
    assert estimates == approx([2 * math.log(2)] * 3, abs=0.015)


def test_outcome_entropy_is_zero_when_deterministic_and_ln_2_for_a_coin():
    stops, cuts = np.arange(7, 7001, 7), np.full(1000, 2, np.uint8)
    cycle = measure(make(np.arange(7000) % 7 % 3, stops=stops, endings=cuts))
    assert cycle.outcome_entropy == 0
    assert cycle.transition_entropy == cycle.entropy
    coin = measure(make(np.random.default_rng(0).integers(2, size=20_000)))
    assert (coin.entropy, coin.outcome_entropy) == approx([math.log(2)] * 2, abs=0.002)


def test_action_variety_is_unbiased_even_with_two_visits():
    states = np.arange(20_000) // 2
    uniform = np.random.default_rng(0).integers(4, size=len(states))
    assert measure(make(states, uniform)).action_variety == approx(0.75, abs=0.015)
    assert measure(make(states, states % 4)).action_variety == 0
    never_again = measure(make(np.arange(10)))
    assert (never_again.action_variety, never_again.revisited_share) == (None, 0)
    assert "seen once" in never_again.notes[-1]


def test_matched_saco_takes_length_out_of_the_comparison():
    random = np.random.default_rng(0)
    short, long = (make(random.integers(10_000, size=rows)) for rows in (3000, 30_000))
    found = measure(short, long)
    ours, theirs = len(set(short.observations)), len(set(long.observations))
    assert (found.saco, found.log_saco) == (ours / theirs, math.log(ours) / math.log(theirs))
    assert found.saco < 0.3
    assert found.saco_matched == approx(1, abs=0.02)
    assert measure(long, short).saco_matched == approx(1 / found.saco_matched)
    curve = measure(long).coverage_curve
    assert (curve["rows"][-1], curve["pairs"][-1]) == (30_000, theirs)
    expected = 10_000 * (1 - (1 - 1e-4) ** np.array(curve["rows"]))
    assert curve["pairs"] == approx(expected, rel=0.01)


def test_a_fitted_reference_is_counted_once(monkeypatch):
    reference, datasets = cloud(3, 1000), [cloud(3, 1000, seed=seed) for seed in (1, 2, 3)]
    expected = [measure(dataset, reference, bins=9) for dataset in datasets]
    counted, count = [], Coverage.of
    monkeypatch.setattr(Coverage, "of", lambda *given: counted.append(given) or count(*given))
    fitted = Reference.fit(reference, bins=9)
    assert [measure(dataset, fitted) for dataset in datasets] == expected
    assert len(counted) == 4
    with pytest.raises(InputError, match="fitted with bins=9"):
        measure(reference, fitted, bins=10)


@pytest.mark.parametrize(
    "kind", ["bits", "bytes", "floats", "continuous actions", "bits, continuous actions"]
)
def test_a_streamed_file_gives_the_measures_of_the_loaded_one(tmp_path, kind):
    random, rows = np.random.default_rng(0), 140_000
    seen = random.standard_normal((rows + 140, 3, 3), np.float32)
    seen = {"bits": seen > 1, "bytes": (seen > 1).astype("u1")}.get(kind.split(",")[0], seen[:, 0])
    taken = random.random((rows, 1)) if "continuous" in kind else np.arange(rows) % 3
    dataset = make(
        seen[:rows],
        taken,
        random.random(rows),
        stops=np.arange(1000, rows + 1, 1000),
        endings=np.arange(140, dtype=np.uint8) % 3,
        final_observations=seen[rows:],
        has_final=np.arange(140) < 70,
    )
    write_dataset(dataset, tmp_path / "long.parquet")
    assert measure(stream_file(tmp_path / "long.parquet")) == measure(dataset)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"discount": 1.5}, "discount"),
        ({"discount": math.nan}, "discount"),
        ({"bins": 1}, "bins"),
        ({"bins": 2.5}, "bins"),
        ({"max_return": math.inf}, "finite"),
        ({"reference": make([[1, 2]])}, r"reference 'dataset' has observations shaped \(2,\)"),
        ({"reference": make([1], [[0.5]])}, "continuous actions"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(InputError, match=message):
        measure(three_episodes(), **options)
