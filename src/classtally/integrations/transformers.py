"""A `compute_metrics` function for the Hugging Face `Trainer`."""

import inspect
import math
from collections.abc import Iterator
from typing import Any

from classtally.errors import InputError
from classtally.extras import needs
from classtally.inputs.reduced import ReducedScores
from classtally.integrations.feeding import check_is_tally
from classtally.integrations.logged import LoggedMetrics
from classtally.integrations.torch import is_unordered, reduce_scores
from classtally.report.flat import Metrics
from classtally.tallies.tally import Tally

with needs("transformers"):
    import torch
    from transformers import EvalPrediction, PreTrainedModel, Trainer

__all__ = ["TrainerMetrics", "compute_metrics"]

_PADDING = -100


class TrainerMetrics:
    """The function that `compute_metrics` returns, whose arguments it takes.

    Attributes:
        tally: the rows of the last finished evaluation.
    """

    def __init__(
        self,
        tally: Tally,
        shift: bool | None,
        class_axis: int,
        logged: LoggedMetrics,
        preprocessed: bool,
    ) -> None:
        self.tally = tally.empty_like()
        self._shift, self._class_axis, self._logged = shift, class_axis, logged
        self._preprocessed = preprocessed
        self._is_given_reduced = False
        self._unfinished: tuple[Any, Tally, bool] | None = None

    def __call__(self, prediction: EvalPrediction, compute_result: bool = True) -> dict[str, float]:
        """Add what `Trainer` predicted and, if `compute_result`, end the evaluation."""
        trainer, call = _calling_trainer()
        unfinished, self._unfinished = self._unfinished, None
        if unfinished and unfinished[0] is call:
            _, tally, is_doubtful = unfinished
        else:  # The rows of an interrupted evaluation stay out of the next.
            if trainer and trainer.is_in_train:
                self._check_direction(trainer, call.f_locals.get("metric_key_prefix", "eval"))
            tally = self.tally.empty_like()
            preprocess = getattr(trainer, "preprocess_logits_for_metrics", None)
            is_doubtful = not (preprocess is None or self._preprocessed or self._is_given_reduced)
        for labels, outputs, ids in _batches(prediction, trainer):
            if trainer:
                self._check(trainer, labels, outputs)
            is_doubtful = is_doubtful and self._could_be_probabilities(labels, outputs)
            self._update(tally, labels, outputs, ids)
        if not compute_result:
            self._unfinished = call, tally, is_doubtful
            return {}
        if is_doubtful and tally.count:
            raise InputError(
                "preprocess_logits_for_metrics returned what look like probabilities, but the "
                'tally has score_type="logit"; return the logits, or pass preprocessed=True and '
                "a tally of the right score_type"
            )
        # Trainer has gathered every rank's rows and dropped its repeats: there is nothing to merge.
        self.tally = tally
        return self._logged.of(tally)

    def reduce_logits(self, logits: Any, labels: Any) -> torch.Tensor:
        """For `Trainer(preprocess_logits_for_metrics=)`, which then gathers eight numbers a row.

        The tally must be a Multiclass with `bins="off"`.

        Args:
            logits: the model's outputs for one batch.
            labels: their labels.
        """
        ((labels, logits, _),) = _batches(EvalPrediction(logits, labels), _calling_trainer()[0])
        if self._shift and labels.ndim > 1:  # The last position is cut off later.
            labels = labels.roll(-1, 1)
        self._is_given_reduced = True
        class_axis = self._class_axis if logits.ndim > 2 else None
        return reduce_scores(self.tally, labels, logits, class_axis)

    def _check_direction(self, trainer: Any, prefix: str) -> None:
        """Refuse to let `Trainer` seek the worst value. Each data set has its own `prefix`."""
        watched = f"eval_{(trainer.args.metric_for_best_model or '').removeprefix('eval_')}"
        if (key := watched.removeprefix(f"{prefix}_")) == watched:
            return
        mode = "max" if trainer.args.greater_is_better else "min"
        self._logged.check_mode(key, mode, "Trainer", "greater_is_better={is_max}")
        if (mode := getattr(trainer.lr_scheduler, "mode", "")) in ("max", "min"):
            remedy = 'lr_scheduler_kwargs={{"mode": "{mode}"}}'
            self._logged.check_mode(key, mode, type(trainer.lr_scheduler).__name__, remedy)

    def _check(self, trainer: Any, labels: Any, outputs: Any) -> None:
        """Refuse the settings of `Trainer` under which rows are lost or wrongly paired."""
        loader = trainer.callback_handler.eval_dataloader
        # Accelerate cuts whichever batch comes last to the length of the short one.
        if getattr(loader, "remainder", 0) > 0 and is_unordered(loader):
            raise InputError(
                "with dataloader_in_order=False, Trainer drops rows from the batch that comes "
                "last; set it to True"
            )
        if labels.ndim != 2 or self.tally.kind == "multilabel":
            return
        if getattr(trainer.args, "predict_with_generate", False) and outputs.ndim == 2:
            raise InputError(
                "generated tokens do not line up with the labels, as they start with a prompt or "
                "a start token; set predict_with_generate=False"
            )
        # It may lie inside wrappers, such as PEFT's or torch.compile's.
        models = (each for each in trainer.model.modules() if isinstance(each, PreTrainedModel))
        model = next((each for each in models if each.can_generate()), None)
        if model is not None and model.config.is_encoder_decoder:
            if self._shift:
                raise InputError("an encoder-decoder shifts its own labels; leave out shift=True")
        elif model is not None and self._shift is None:
            raise InputError(
                f"{type(model).__name__} predicts the next token; pass shift=True (or False, if "
                "the labels are shifted already)"
            )

    def _could_be_probabilities(self, labels: Any, outputs: Any) -> bool:
        is_outside = (outputs > 1) | (outputs < 0) & (outputs != _PADDING)
        if not _are_floats(outputs) or is_outside.any():
            return False
        if math.prod(outputs.shape) == math.prod(labels.shape):  # as from a sigmoid
            return True
        sums = outputs.sum(self._class_axis if outputs.ndim > 2 else -1)
        return bool(((abs(sums - 1) < 0.02) | (sums < 0)).all())

    def _update(self, tally: Tally, labels: Any, outputs: Any, ids: Any) -> None:
        if self._shift:
            if labels.ndim < 2:
                raise InputError(
                    f"shift=True needs a label for each token, but labels has shape "
                    f"{tuple(labels.shape)}; leave it out for sequence classification"
                )
            are_tokens_last = outputs.ndim == 3 and self._class_axis in (1, -2)
            are_tokens_last &= not self._is_given_reduced
            labels, outputs = (
                labels[:, 1:],
                outputs[..., :-1] if are_tokens_last else outputs[:, :-1],
            )
        are_scores = _are_floats(outputs)
        class_axis = self._class_axis if outputs.ndim > 2 else None
        if not are_scores and labels.shape == outputs.shape and tally.kind != "multilabel":
            # No axis of this shape can look one-hot, and intervals still see whole sequences.
            shape, class_axis = (len(labels), 1, -1, 1), None
            labels, outputs = labels.reshape(shape), outputs.reshape(shape)
        kept = labels != _PADDING
        if tally.kind == "multiclass" and labels.ndim == outputs.ndim and are_scores:  # one-hot
            kept = kept.any(self._class_axis if labels.ndim > 2 else -1)
        scores = ReducedScores(outputs) if self._is_given_reduced else outputs
        tally.update(
            labels,
            scores if are_scores else None,
            predictions=None if are_scores else outputs,
            mask=kept,
            class_axis=class_axis,
            ids=ids if tally.settings.intervals else None,
        )


def compute_metrics(
    tally: Tally,
    *,
    shift: bool | None = None,
    class_axis: int = -1,
    metrics: Metrics | None = None,
    per_class: bool = False,
    preprocessed: bool = False,
) -> TrainerMetrics:
    """A function for `Trainer(compute_metrics=...)`, with or without `batch_eval_metrics`.

    Labels of -100 are dropped. Whole numbers from `preprocess_logits_for_metrics` are taken as hard
    predictions. For intervals, `TrainingArguments(label_names=["labels", "ids"])` passes on ids.

    Args:
        tally: gives the settings. Its rows are not counted, and it is never changed.
        shift: score each position against the next token. A causal language model needs True, or
            False if its labels are shifted already.
        class_axis: where the classes are, in logits with more than two axes.
        metrics: the Metrics and keys to give, as in `Report.to_dict`; by default the usual ones.
        per_class: also give each class's values.
        preprocessed: `preprocess_logits_for_metrics` returns scores of the tally's `score_type`,
            which then need not be "logit".
    """
    check_is_tally(tally)
    if not isinstance(tally, Tally):
        raise InputError(
            f"Trainer gives no keys or times for a {type(tally).__name__}; pass a Binary, "
            "Multiclass or Multilabel"
        )
    if tally.settings.score_type != "logit" and not preprocessed:
        raise InputError(
            f'Trainer gives logits, but this tally has score_type="{tally.settings.score_type}"; '
            'build it with score_type="logit" (or pass preprocessed=True, if you convert them)'
        )
    logged = LoggedMetrics(tally, per_class, metrics)
    return TrainerMetrics(tally, shift, class_axis, logged, preprocessed)


def _calling_trainer() -> tuple[Any, Any]:
    """The Trainer that is evaluating, and the frame of that call; both None outside of one.

    Trainer tells `compute_metrics` neither its settings nor when an evaluation starts, so they are
    found on the stack.
    """
    frame = inspect.currentframe()
    while frame := frame and frame.f_back:
        is_named = frame.f_code.co_name in ("evaluate", "predict")
        if is_named and isinstance(trainer := frame.f_locals.get("self"), Trainer):
            return trainer, frame
    return None, None


def _are_floats(array: Any) -> bool:
    return bool(array.is_floating_point() if torch.is_tensor(array) else array.dtype.kind == "f")


def _batches(prediction: EvalPrediction, trainer: Any) -> Iterator[tuple[Any, Any, Any]]:
    """Labels, logits and any ids: once, or with `eval_do_concat_batches=False` for each batch."""
    has_ids = trainer is not None and [*trainer.label_names][1:] == ["ids"]
    pair: tuple[Any, Any] = prediction.label_ids, prediction.predictions
    for labels, outputs in zip(*pair, strict=True) if isinstance(pair[0], list) else [pair]:
        labels, ids = labels if has_ids else (labels, None)
        if not hasattr(labels, "shape"):
            raise InputError(
                f"Trainer gave labels as a {type(labels).__name__}, not one array; name the one "
                "column to score in TrainingArguments(label_names=[...])"
            )
        if isinstance(outputs, tuple | list):
            # Auxiliary losses come before the logits; hidden states, attentions and caches after.
            fitting = (each for each in outputs if getattr(each, "ndim", 0) >= labels.ndim)
            outputs = next(fitting, outputs[0])
        yield labels, outputs, ids
