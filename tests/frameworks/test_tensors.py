"""torch and JAX arrays as input, and checkpoints through torch.save."""

import io

import jax.numpy as jnp
import numpy as np
import pytest
import torch

import classtally as ct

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
