"""A `compute_metrics` function for the Hugging Face `Trainer`."""

from collections.abc import Iterator
from typing import Any

from classtally.errors import InputError
from classtally.extras import needs
from classtally.integrations.feeding import check_is_tally
from classtally.tallies.tally import Tally

with needs("transformers"):
    import torch
    from accelerate.state import GradientState
    from transformers import EvalPrediction

__all__ = ["TrainerMetrics", "compute_metrics"]

_PADDING = -100


class TrainerMetrics:
    """What `compute_metrics` returns. `tally` holds the last finished evaluation."""

    def __init__(self, tally: Tally, shift: bool, class_axis: int, per_class: bool) -> None:
        self.tally = tally.empty_like()
        self._shift, self._class_axis, self._per_class = shift, class_axis, per_class
        self._unfinished: tuple[Any, Tally] | None = None  # with the loader that it is from

    def __call__(self, prediction: EvalPrediction, compute_result: bool = True) -> dict[str, float]:
        # Trainer does not say when an evaluation starts, but each has a loader of its own. So the
        # rows of one that was interrupted stay out of the next.
        loader = GradientState().active_dataloader
        unfinished, self._unfinished = self._unfinished, None
        tally = unfinished[1] if unfinished and unfinished[0] is loader else self.tally.empty_like()
        for labels, outputs in _batches(prediction):
            self._update(tally, labels, outputs)
        if not compute_result:
            self._unfinished = loader, tally
            return {}
        # Trainer has gathered every rank's rows and dropped its repeats: there is nothing to merge.
        self.tally = tally
        return tally.compute().to_dict(self._per_class)

    def _update(self, tally: Tally, labels: Any, outputs: Any) -> None:
        if self._shift:
            if labels.ndim < 2:
                raise InputError(
                    f"shift=True needs a label for each token, but labels has shape "
                    f"{tuple(labels.shape)}; leave it out for sequence classification"
                )
            are_tokens_last = outputs.ndim == 3 and self._class_axis in (1, -2)
            labels, outputs = (
                labels[:, 1:],
                outputs[..., :-1] if are_tokens_last else outputs[:, :-1],
            )
        is_tensor = isinstance(outputs, torch.Tensor)
        are_logits = outputs.is_floating_point() if is_tensor else outputs.dtype.kind == "f"
        if not are_logits and labels.shape == outputs.shape and tally.kind != "multilabel":
            labels, outputs = labels.reshape(-1), outputs.reshape(-1)  # or they may look one-hot
        kept = labels != _PADDING
        tally.update(
            labels,
            outputs if are_logits else None,
            predictions=None if are_logits else outputs,
            mask=None if kept.all() else kept,
            class_axis=self._class_axis if outputs.ndim > 2 else None,
        )


def compute_metrics(
    tally: Tally, *, shift: bool = False, class_axis: int = -1, per_class: bool = False
) -> TrainerMetrics:
    """For `Trainer(compute_metrics=...)`, with or without `batch_eval_metrics`.

    Labels of -100 are dropped. Whole numbers from `preprocess_logits_for_metrics` are taken as hard
    predictions.

    Args:
        tally: gives the settings. Its rows are not counted, and it is never changed.
        shift: score each position against the next token, as a causal language model does.
        class_axis: where the classes are, in logits with more than two axes.
        per_class: also give each class's values.
    """
    check_is_tally(tally)
    if not isinstance(tally, Tally):
        raise InputError(
            f"Trainer gives no keys or times for a {type(tally).__name__}; pass a Binary, "
            "Multiclass or Multilabel"
        )
    if tally.settings.score_type != "logit":
        raise InputError(
            f'Trainer gives logits, but this tally has score_type="{tally.settings.score_type}"; '
            'build it with score_type="logit"'
        )
    return TrainerMetrics(tally, shift, class_axis, per_class)


def _batches(prediction: EvalPrediction) -> Iterator[tuple[Any, Any]]:
    """Labels and logits: one pair, or with `eval_do_concat_batches=False` one a batch."""
    pair: tuple[Any, Any] = prediction.label_ids, prediction.predictions
    for labels, outputs in zip(*pair, strict=True) if isinstance(pair[0], list) else [pair]:
        if not hasattr(labels, "shape"):
            raise InputError(
                f"Trainer gave labels as a {type(labels).__name__}, not one array; name the one "
                "column to score in TrainingArguments(label_names=[...])"
            )
        if isinstance(outputs, tuple | list):
            # Auxiliary losses come before the logits; hidden states, attentions and caches after.
            fitting = (each for each in outputs if getattr(each, "ndim", 0) >= labels.ndim)
            outputs = next(fitting, outputs[0])
        yield labels, outputs
