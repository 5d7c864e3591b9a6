"""Updating a tally from inside JAX's transformations."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import classtally as ct

RANDOM = np.random.default_rng(0)
LABELS = RANDOM.integers(3, size=(4, 16))
LOGITS = RANDOM.normal(size=(4, 16, 3)).astype(np.float32)


def new_tally():
    return ct.Multiclass(3, score_type="logit")


def all_rows():
    tally = new_tally()
    tally.update(LABELS, LOGITS, class_axis=-1)
    return tally


@pytest.mark.parametrize("traced", ["labels", "scores", "weights", "mask", "by"])
def test_a_traced_argument_is_shown_the_way(traced):
    tally, ones = ct.Sliced(new_tally()), np.ones(16, int)
    given = {"labels": LABELS[0], "scores": LOGITS[0], "weights": ones, "mask": ones, "by": ones}
    step = jax.jit(lambda value: tally.update(**given | {traced: value}))
    with pytest.raises(ct.InputError, match=rf"^{traced} has no values.*jax\.debug\.callback"):
        step(given[traced])
    assert tally.count == 0


def test_the_callback_counts_each_step_under_jit_and_grad():
    tally = new_tally()

    def loss(logits, labels):
        jax.debug.callback(tally.update, labels, logits)
        return -jax.nn.log_softmax(logits)[jnp.arange(16), labels].mean()

    step = jax.jit(jax.grad(loss))
    for logits, labels in zip(LOGITS, LABELS, strict=True):
        step(logits, labels)
    jax.effects_barrier()
    assert tally == all_rows()


def test_the_callback_counts_each_step_under_scan_and_vmap():
    scanned, mapped = new_tally(), new_tally()
    jax.lax.scan(
        lambda _, xs: (jax.debug.callback(scanned.update, *xs),) * 2, None, (LABELS, LOGITS)
    )
    jax.jit(jax.vmap(partial(jax.debug.callback, mapped.update)))(LABELS, LOGITS)
    jax.effects_barrier()
    assert scanned == all_rows() == mapped


def test_the_callback_takes_extra_axes_and_a_mask():
    tally = new_tally()
    update = partial(tally.update, class_axis=-1)
    jax.jit(lambda y, s: jax.debug.callback(update, y, s, mask=y > 0))(LABELS, LOGITS)
    jax.effects_barrier()
    assert tally.count == np.count_nonzero(LABELS)
