import inspect
import re

import pytest
from support.running import FRAMEWORK_PAGES, PAGES, ROOT, blocks, check_page

import classtally as ct
from classtally.metrics.built_in import METRICS
from classtally.tallies.base import Mergeable


@pytest.mark.slow
@pytest.mark.parametrize(
    "page", [page for page in PAGES if page not in FRAMEWORK_PAGES and blocks(page, "python")]
)
def test_the_code_runs_and_prints_what_is_shown(page, tmp_path):
    check_page(page, tmp_path)


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"]\((?!https:)([^)#]*)#?([^)]*)\)", (ROOT / page).read_text()):
        target = (ROOT / page).parent / path if path else ROOT / page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def test_the_reference_has_every_public_member():
    reference = "".join((ROOT / f"docs/{page}.md").read_text() for page in ("api", "metrics"))
    members = {name for kind in (ct.Tally, ct.Report, ct.Result) for name in dir(kind)}
    members -= {*dir(float)}
    missing = {name for name in members if not re.search(rf"[`.]{name}\b", reference)}
    assert not {name for name in missing if not name.startswith("_")}


@pytest.mark.parametrize("kind", [ct.Binary, ct.Multiclass, ct.Multilabel, ct.Sliced, ct.Window])
def test_docstrings_give_every_argument(kind):
    methods = [getattr(kind, name) for name in dir(kind) if not name.startswith("_")]
    own = [each for each in methods if callable(each) and not hasattr(Mergeable, each.__name__)]
    for function in kind, *own:
        described = re.findall(r"^ +([a-z_]+): ", function.__doc__, re.MULTILINE)
        assert {*inspect.signature(function).parameters} - {"self"} == {*described}, function


def test_the_table_of_metrics_has_every_metric():
    rows = re.findall(r"^\| `(\w+)", (ROOT / "docs/metrics.md").read_text(), re.MULTILINE)
    names = {re.sub(r".*_likelihood_ratio", "likelihood_ratios", each.name) for each in METRICS}
    assert not names - set(rows)
