"""`save_html`, opened from disk in headless Chromium."""

from contextlib import ExitStack

import pytest
from frameworks.pages import chromium, names_in, opened
from live.helpers import AWKWARD_NAMES, CLASSES, filled, rows
from playwright.sync_api import expect

import classtally as ct
from classtally.report.page.figures import Page
from classtally.report.page.scopes import Scopes


@pytest.fixture(scope="module")
def browser():
    with chromium() as started:
        yield started


@pytest.fixture
def show(browser, tmp_path):
    with ExitStack() as stack:

        def open_page(outcome, width=1400):
            outcome.save_html(path := tmp_path / "march.html")
            return stack.enter_context(opened(browser, path.as_uri(), width))

        yield open_page


def test_a_sliced_report_can_be_browsed_and_its_names_stay_text(show):
    names = [*AWKWARD_NAMES, "</script><!--<script>"]
    sliced = ct.Sliced(ct.Multiclass(names))
    sliced.update(*rows(600, len(names)), by={"shop": names * 120, "os": ["a", "b"] * 300})
    page = show(sliced.compute())
    expect(page.locator("#title")).to_have_text("march")
    expect(page.locator("#roc .scatterlayer .trace")).to_have_count(len(names) + 1)
    page.get_by_role("button", name="by shop").click()
    for listing in "slices", "classes":
        names_in(page, listing).filter(has_text=names[-1]).click()
    f1 = sliced.compute().by("shop")[names[-1]].f1().per_class[names[-1]]
    expect(page.locator("#picked .value").first).to_have_text(f"{f1:.3f}")
    page.go_back()
    expect(page.locator("#picked")).to_be_hidden()
    expect(page.locator("#count")).to_have_text("120 of 600 rows")
    assert (page.locator("main img").count(), page.evaluate("window.ran")) == (0, None)


def test_its_lists_are_searched_sorted_and_paged_as_the_servers_are(show):
    report = filled(3000, classes=200).compute()
    page, listing = show(report), Page(Scopes(report)).show().listings["classes"]

    def expect_rows(*query):
        expected = [row["name"] for row in listing.described(*query)["rows"]]
        expect(names_in(page, "classes")).to_have_text(expected)

    expect_rows("", "", "")
    for _ in range(2):
        page.locator("#classes thead").get_by_role("button", name="AP").click()
    page.get_by_label("Find a class").fill("1")
    expect_rows("1", "-AP", "")
    page.get_by_role("button", name="Next").click()
    expect_rows("1", "-AP", "2")
    page.get_by_label("Find a class").fill(listing.names[listing.order[-1]])
    names_in(page, "classes").first.click()
    expect(page.locator("#alerts")).to_contain_text("This file does not hold that pick")


def test_a_comparison_has_its_tables_overall_and_for_a_picked_slice(show):
    new, old = (ct.Sliced(ct.Multiclass(CLASSES, intervals=True)) for _ in range(2))
    for tally, skill in (new, 1), (old, 2):
        tally.update(*rows(600, skill=skill), by=["east", "west"] * 300)
    comparison = ct.compare(new, old)
    page = show(comparison, width=375)
    accuracy = page.locator("#comparison tr").filter(has=page.get_by_text("accuracy", exact=True))
    expect(accuracy).to_contain_text(f"{comparison.overall.accuracy().value:.4f}")
    expect(accuracy.locator(".bad")).to_have_text("worse")
    low, high = new.compute().overall.f1().interval()
    expect(page.locator(".card").first).to_contain_text(f"95% interval {low:.3f} to {high:.3f}")
    names_in(page, "slices").filter(has_text="west").click()
    expect(accuracy).to_contain_text(f"{comparison['west'].accuracy().value:.4f}")
    assert page.evaluate("document.documentElement.scrollWidth") <= 375
