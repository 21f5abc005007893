import numpy as np
import pytest
from playwright.sync_api import expect

from offlens.data.dataset import Ending
from offlens.measures import measure
from offlens.report.datasets import write_dataset_report
from offlens.report.study import write_report
from synthetic_results import make_dataset, make_results

POINTS = "#tq_saco .role-mark.mark-symbol path"
SCRIPT = "<script>alert(1)</script>"


@pytest.fixture(scope="module")
def study(visit, report):
    return visit(report / "index.html")


def assert_charts_are_drawn(page):
    for figure in page.locator("figure.chart").all():
        assert figure.locator("svg.marks .role-mark path").count() > 0, figure.get_attribute("id")


def test_the_page_draws_every_figure_with_no_error_or_request(study, report):
    page, trouble = study
    assert page.locator("figure.chart").count() == len([*report.glob("figures/*.svg")])
    assert_charts_are_drawn(page)
    assert trouble == []


def test_hovering_shows_a_datasets_details(study):
    page, _ = study
    page.locator(POINTS).last.hover(force=True)
    expect(page.locator("#vg-tooltip-element")).to_contain_text("replay")
    expect(page.locator("#vg-tooltip-element")).to_contain_text("performance")


def test_the_filter_keeps_one_environment(study):
    page, trouble = study
    everything = page.locator(POINTS).count()
    page.select_option("#tq_saco select", label="lavagap")
    expect(page.locator(POINTS)).to_have_count(everything // 2)
    expect(page.locator(f"{POINTS}[aria-label*='env: lavagap']")).to_have_count(everything // 2)
    page.select_option("#tq_saco select", label="all")
    expect(page.locator(POINTS)).to_have_count(everything)
    assert trouble == []


def test_users_names_stay_text(study):
    page, _ = study
    expect(page.locator("#notes")).to_contain_text(SCRIPT)
    expect(page.locator("#occupancy svg.marks")).to_contain_text(SCRIPT)
    estimates = page.locator("section", has_text="Offline estimates").locator("tbody tr")
    assert estimates.nth(0).locator("td").all_inner_texts() == [SCRIPT, "BC", "1", "12.50", "0.004"]
    assert estimates.nth(1).locator("td").first.inner_text() == "=1+1"


def test_the_dataset_report_shows_files_of_every_kind(visit, tmp_path):
    endings = np.repeat([Ending.TERMINATED, Ending.TRUNCATED, Ending.CUT], 10).astype(np.uint8)
    episodes = {"episode_stops": np.arange(10, 301, 10), "endings": endings}
    datasets = [
        make_dataset(name=SCRIPT, rewards=np.repeat([0.01, 0.01, 5], 100), **episodes),
        make_dataset(name=SCRIPT, rewards=None),
        make_dataset((5,), name="=1+1", continuous=True, rewards=None),
    ]
    write_dataset_report(datasets, [measure(d) for d in datasets], tmp_path / "report.html")
    page, trouble = visit(tmp_path / "report.html")
    figures = [figure.get_attribute("id") for figure in page.locator("figure.chart").all()]
    assert figures == ["returns", "lengths", "states_1", "states_2", "occupancy", "coverage"]
    assert_charts_are_drawn(page)
    names = page.locator("tbody").first.locator("td:first-child").all_inner_texts()
    assert names == [SCRIPT, f"{SCRIPT} (2)", "=1+1"]
    assert "Coverage" not in " ".join(page.locator("#summary").all_inner_texts())
    expect(page.locator("#notes")).to_contain_text("cannot be compared")
    assert trouble == []


@pytest.mark.parametrize(("steps", "placed"), [(1, 0), (300, 1)])
def test_one_dataset_is_placed_against_its_reference(visit, tmp_path, steps, placed):
    dataset = make_dataset(steps=steps)
    found = measure(dataset, make_dataset(seed=1), min_return=0, max_return=20, discount=0.999)
    write_dataset_report([dataset], [found], tmp_path / "report.html")
    page, trouble = visit(tmp_path / "report.html")
    expect(page.locator("#datasets .role-mark path")).to_have_count(placed)
    expect(page.locator("section").last).to_contain_text("0.999")
    assert_charts_are_drawn(page)
    assert trouble == []


def test_the_smallest_study_draws_cleanly(visit, tmp_path):
    write_report(make_results(("e",), 1, ("bc",), points=1), tmp_path)
    page, trouble = visit(tmp_path / "index.html")
    expect(page.locator(POINTS)).to_have_count(5)
    assert_charts_are_drawn(page)
    assert trouble == []
