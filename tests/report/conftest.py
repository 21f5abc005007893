import shutil

import pytest
from playwright.sync_api import sync_playwright

from offlens.report.study import write_report
from synthetic_results import awkward_results


@pytest.fixture(scope="session")
def report(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    write_report(awkward_results(), folder)
    return folder


@pytest.fixture(scope="module")
def browser():
    found = [*filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome")))]
    if not found:
        pytest.skip("no Chromium is on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=found[0])


@pytest.fixture(scope="module")
def visit(browser):
    """Open a page; give it with a list of its console messages, errors, dialogs and requests."""

    def open_page(path):
        page, trouble = browser.new_context(offline=True).new_page(), []
        for event in ("console", "pageerror", "dialog"):
            page.on(event, trouble.append)
        page.on("request", lambda sent: sent.url == path.as_uri() or trouble.append(sent))
        page.goto(path.as_uri())
        page.wait_for_selector("body[data-drawn]", timeout=120_000)
        return page, trouble

    return open_page
