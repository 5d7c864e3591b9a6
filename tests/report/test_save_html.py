"""What `save_html` puts in its file. tests/frameworks/test_saved_page.py opens it in a browser."""

import json
import re
import sys

import numpy as np
import pytest

import classtally as ct


def saved(outcome, folder):
    """Its figures, by the picks of a column, a slice and a class."""
    outcome.save_html(path := folder / "report.html")
    file = json.loads(re.search(r'id="saved">(.*?)</script>', path.read_text("utf-8"))[1])
    pieces = [*map(json.loads, file["pieces"])]
    return {
        (*each["picks"],): {name: pieces[at] for name, at in each["figures"].items()}
        for each in file["answers"]
    }


@pytest.mark.parametrize(
    ("tally", "labels", "given"),
    [
        (ct.Binary(), [0, 1], {"predictions": [0, 1]}),
        (ct.Binary(score_type="raw", bins="off"), [0, 1], {"scores": [-3, 8]}),
        (ct.Multiclass(["</script>", "\udc80"]), [0, 0], {"scores": [[0.2, 0.8]] * 2}),
        (ct.Multilabel(2, intervals=True), [[0, 1]] * 2, {"scores": [[0.2, 0.7]] * 2}),
    ],
)
def test_any_report_and_comparison_is_saved(tmp_path, tally, labels, given):
    sliced = ct.Sliced(tally)
    assert saved(sliced.compute(), tmp_path)[None, None, None]["count"] == 0
    sliced.update(labels, by=["a", "b"], **given)
    reports, last = sliced.compute(), str(tally.classes[1])
    assert saved(reports, tmp_path)[None, "b", last]["picked"]["name"] == last
    assert saved(reports["a"], tmp_path)[None, None, None]["count"] == 1
    tables = saved(ct.compare(reports["a"], reports["b"]), tmp_path)[None, None, None]["comparison"]
    assert tables[0]["heading"][0].startswith("New: ")


def test_a_slice_that_only_the_new_model_has_is_not_compared(tmp_path):
    new, old = ct.Sliced(ct.Binary()), ct.Sliced(ct.Binary())
    new.update([0, 1] * 2, [0.1, 0.9] * 2, by=[*"aabb"])
    old.update([0, 1], [0.6, 0.9], by="a")
    answers = saved(ct.compare(new, old), tmp_path)
    assert [len(answers[None, key, None]["comparison"]) for key in "ab"] == [1, 0]


@pytest.mark.slow
def test_of_very_many_slices_it_holds_the_worst(tmp_path):
    sliced, by = ct.Sliced(ct.Binary(bins="off"), max_slices=6000), np.arange(120_000) % 6000
    sliced.update(np.ones(by.size, int), predictions=by != 5999, by=by)
    answers = saved(sliced.compute(), tmp_path)
    listed = answers[None, None, None]["slices.whole"]["rows"]
    assert (len(listed), listed[0]["name"], len(answers)) == (5000, "5999", 1 + 48 + 2)
    assert answers[None, "5999", None]["count"] == 20


def test_a_bad_path_and_a_missing_extra_are_named(tmp_path, monkeypatch):
    report = ct.Binary().compute()
    with pytest.raises(ct.InputError, match="path must be a file name"):
        report.save_html(None)
    with pytest.raises(FileNotFoundError, match="absent"):
        report.save_html(tmp_path / "absent" / "report.html")
    monkeypatch.setitem(sys.modules, "plotly", None)
    with pytest.raises(ModuleNotFoundError, match=r"\[html\]"):
        report.save_html(tmp_path / "report.html")
