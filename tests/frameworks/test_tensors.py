"""torch and JAX arrays as input, and checkpoints through torch.save."""

import io
import subprocess
import sys
from typing import get_args

import jax.numpy as jnp
import ml_dtypes
import numpy as np
import pytest
import torch

import classtally as ct
from classtally.inputs.batch import Precision, round_to

LABELS = np.array([0, 1, 2, 2, 1, 0])
SCORES = np.random.default_rng(0).integers(0, 9, (6, 3)) / 8  # exact in every precision


def fed(tally, *args, **kwargs):
    for _ in range(3):
        tally.update(*args, **kwargs)
    return tally


@pytest.mark.parametrize(
    "scores",
    [
        *(torch.tensor(SCORES).to(getattr(torch, name))
          for name in ("float64", "float32", "float16", "bfloat16", "float8_e4m3fn")),
        torch.tensor(SCORES, requires_grad=True) * 1,
        torch.tensor(SCORES, dtype=torch.bfloat16, requires_grad=True),
        torch.nn.Parameter(torch.tensor(SCORES)),
        torch.tensor(SCORES.T).T,
        torch.tensor(SCORES).to_sparse(),
        *(jnp.array(SCORES, dtype) for dtype in (jnp.float32, jnp.float16, jnp.bfloat16)),
        np.asarray(jnp.array(SCORES, jnp.bfloat16)),
    ],
    ids=lambda scores: f"{type(scores).__name__}-{scores.dtype}",
)  # fmt: skip
@pytest.mark.parametrize(
    "labels",
    [
        torch.tensor(LABELS),
        torch.tensor(LABELS).short(),
        torch.tensor(LABELS).bfloat16(),
        torch.tensor(LABELS).half(),
        jnp.array(LABELS),
    ],
    ids=lambda labels: str(labels.dtype),
)
def test_tensors(labels, scores):
    assert fed(ct.Multiclass(3), labels, scores) == fed(ct.Multiclass(3), LABELS, SCORES)


@pytest.mark.parametrize(
    "make",
    [
        lambda values: torch.tensor(values).bfloat16(),
        lambda values: jnp.array(values, jnp.bfloat16),
    ],
)
def test_bfloat16_neither_saturates_nor_misses_its_threshold(make):
    tally = fed(ct.Binary(score_type="logit"), torch.tensor([0, 0, 1, 1]), make([6.5, 7, 7.5, 8]))
    assert tally.compute().roc_auc() == 1
    assert (
        fed(ct.Binary(threshold=0.7), torch.tensor([1, 0]), make([0.7, 0.695])).compute().accuracy()
        == 1
    )


def test_weights_masks_and_one_row():
    weights, mask = torch.arange(6.0, requires_grad=True), torch.tensor(LABELS > 0)
    tally = ct.Multiclass(3)
    for row in zip(torch.tensor(LABELS), torch.tensor(SCORES), weights, mask, strict=True):
        fed(tally, *row[:2], weights=row[2], mask=row[3])
    assert tally == fed(ct.Multiclass(3), LABELS, SCORES, weights=np.arange(6) * (LABELS > 0))


@pytest.mark.parametrize("rows", [0, 6])
def test_a_checkpoint_loads_with_weights_only(rows):
    tally, restored, file = (
        fed(ct.Multiclass(3), LABELS[:rows], SCORES[:rows]),
        ct.Multiclass(3),
        io.BytesIO(),
    )
    torch.save({"tally": tally.state_dict()}, file)
    file.seek(0)
    restored.load_state_dict(torch.load(file, weights_only=True)["tally"])
    assert restored == tally
    assert restored.count == 3 * rows


@pytest.mark.parametrize("name", [n for n in get_args(Precision) if hasattr(ml_dtypes, n)])
def test_thresholds_round_as_the_narrow_type_does(name):
    values = np.r_[np.arange(-1024, 1025) / 512, np.geomspace(1e-7, 8, 999)].astype(np.float32)
    expected = values.astype(getattr(ml_dtypes, name)).astype(np.float32)
    assert round_to(name, values).tolist() == expected.tolist()


@pytest.mark.parametrize("name", ["float8_e4m3fn", "float8_e5m2", "bfloat16", "float16"])
@pytest.mark.parametrize("threshold", [0.3, 0.65, 0.7])
def test_a_narrow_score_reaches_the_threshold_that_it_was_rounded_from(name, threshold):
    tensor = torch.tensor([threshold, 0.1]).to(getattr(torch, name))
    for scores in tensor, list(tensor), jnp.array([threshold, 0.1], name):
        tally = fed(ct.Binary(threshold=threshold), torch.tensor([1, 0]), scores)
        report = ct.from_bytes(tally.to_bytes()).compute()
        assert report.accuracy() == report.at_threshold(threshold).f1 == 1


def test_a_list_of_tensors_that_need_gradients():
    rows = list(torch.tensor(SCORES, requires_grad=True))
    assert fed(ct.Multiclass(3), LABELS, rows) == fed(ct.Multiclass(3), LABELS, SCORES)


COMPILED_STEP = """
import warnings
import torch
import classtally as ct

def step(tally, labels, logits, **by):
    tally.update(labels, logits.softmax(1), **by)
    report = reports = tally.compute()
    found = []
    if by:
        found += reports.mean("roc_auc"), reports.worst("f1").key, reports.gap("recall")
        report = reports.overall
    found += report.confusion_matrix().tolist(), report.roc_curve(0).tpr.tolist()
    found += report.at_threshold(0.3, 0).tp, report.best_threshold("f1", 0).threshold
    found += report.accuracy().interval(), report.roc_auc(), report.to_dict()["f1/macro"]
    found += report.support, str(report), ct.from_bytes(ct.merge([tally]).to_bytes()) == tally
    fresh = ct.Multiclass(3)
    fresh.update(labels, logits.softmax(1))
    return *found, ct.compare(fresh, fresh.copy()).f1(), ct.evaluate(labels, logits.softmax(1)).f1()

torch.manual_seed(0)
batches = [(torch.randint(3, (64,)), torch.randn(64, 3)) for _ in range(3)]
compiled = torch.compile(step, backend="eager")
keys = {"by": torch.arange(64) % 2}
for tally, by in (ct.Multiclass(3), {}), (ct.Sliced(ct.Multiclass(3)), keys):
    plain = tally.copy()
    assert [compiled(tally, *b, **by) for b in batches] == [step(plain, *b, **by) for b in batches]
    assert tally == plain and tally.count == 192

coarse = ct.Binary(bins=16)
coarse.update(torch.arange(999) % 2, torch.rand(999))
with warnings.catch_warnings(record=True) as caught:
    coarse.compute().roc_auc()
assert [warning.filename for warning in caught] == [__file__]
"""


def test_a_compiled_step_can_be_the_first_to_use_a_tally(tmp_path):
    (script := tmp_path / "step.py").write_text(COMPILED_STEP)
    ran = subprocess.run([sys.executable, script], capture_output=True, text=True)
    assert (ran.returncode, ran.stderr[-3000:]) == (0, "")  # Nor does torch warn.
