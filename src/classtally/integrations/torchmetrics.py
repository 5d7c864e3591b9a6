"""A tally as a `torchmetrics.Metric`, for code that is written around those."""

import hashlib
import reprlib
import secrets
import warnings
import weakref
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self

import numpy as np

from classtally.errors import InputError, MergeError
from classtally.extras import needs
from classtally.inputs.arrays import as_array
from classtally.integrations.feeding import check_is_tally
from classtally.integrations.logged import LoggedMetrics, overall
from classtally.metrics.definition import Metric
from classtally.report.flat import Metrics, listed
from classtally.report.report import Report
from classtally.tallies.window import AnyTally
from classtally.tracing import untraced

with needs("torchmetrics"):
    import torch
    import torchmetrics

from classtally.integrations.torch import all_merge, on_any_rank, rank_and_size

__all__ = ["TallyMetric"]


class _BatchSample:
    """Enough of an argument to tell it from another batch's, without holding on to its memory."""

    def __init__(self, given: Any) -> None:
        self._given = weakref.ref(given) if isinstance(given, torch.Tensor) else lambda: None
        self._shape, self._start = getattr(given, "shape", None), self._start_of(given)

    def is_of(self, given: Any) -> bool:
        """Whether this is the same batch. It waits for a device only if it is another tensor."""
        if self._given() is given:
            return True
        ours, theirs = (_as_text(each) for each in (self._start, self._start_of(given)))
        return self._shape == getattr(given, "shape", None) and ours == theirs

    @staticmethod
    def _start_of(given: Any) -> Any:
        if not isinstance(given, torch.Tensor):
            return reprlib.repr(given.flat[:6].tolist() if isinstance(given, np.ndarray) else given)
        return given.detach()[(*[slice(1)] * (given.ndim - 1), slice(64))[: given.ndim]].clone()


def _as_text(start: Any) -> str:
    return repr(start.tolist()) if isinstance(start, torch.Tensor) else start


class _Rows(list[torch.Tensor]):
    """A tally, in the form of a torchmetrics state: a list of tensors.

    `MetricCollection` gives one state to all members whose states are equal, and then updates only
    the first. So the list's one tensor holds what must be equal: the metric's signature and the
    number of batches. It stays on the CPU, where comparing it waits for nothing.
    """

    def __init__(self, tally: Any, signature: bytes, batches: int = 0) -> None:
        self._mark = np.array([*signature, batches])
        super().__init__([torch.from_numpy(self._mark)])
        self.tally, self._signature = tally, signature
        self.of_all_ranks: Any = None  # kept until the next batch
        self.last_batch: Report | None = None  # its report, if `forward` brought it
        self._last_given: list[_BatchSample] = []

    @property
    def batches(self) -> int:
        return int(self._mark[-1])

    def add(self, arguments: Mapping[str, Any], number: int) -> None:
        """Add the batch with this number, unless a metric that shares these rows has done so."""
        if number > self.batches:
            self._mark[-1], self.of_all_ranks, self.last_batch = number, None, None
            self._last_given = [*map(_BatchSample, arguments.values())]
            self.tally.update(**arguments)
        elif not all(map(_BatchSample.is_of, self._last_given, arguments.values(), strict=False)):
            raise InputError(
                "the members of a MetricCollection share their rows, and this one was given "
                "another batch than the rest; update the collection, or keep the metrics apart"
            )

    def __deepcopy__(self, memo: Any) -> Self:
        """A collection copies its states at each `collection[name]`, which would be a wait."""
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return _Rows, (self.tally, self._signature, self.batches)


class TallyMetric(torchmetrics.Metric):
    """One result of a tally, as a `torchmetrics.Metric` that takes `(preds, target)`.

    Args:
        tally: gives the settings. Its rows are not counted, and it is never changed.
        key: a key of `Report.to_dict`, such as "roc_auc/macro", or a `classtally.Metric`.
        class_axis: where the classes are in `preds` with more than two axes. By default axis 1, as
            in torchmetrics; for a language model's `(N, T, C)` pass -1.
        **options: torchmetrics' own, such as `process_group` and `sync_on_compute`.

    A `MetricCollection` keeps the rows once for all members whose tallies have the same settings.
    """

    is_differentiable = False
    full_state_update = False

    def __init__(
        self, tally: AnyTally, key: str | Metric, *, class_axis: int | None = None, **options: Any
    ) -> None:
        check_is_tally(tally)
        if not isinstance(key, str | Metric):
            raise InputError(
                f'key is a {type(key).__name__}; pass one key, such as "f1/macro", or a '
                "classtally.Metric, and for several use TallyMetric.collection(tally, keys)"
            )
        if options.get("dist_sync_fn"):
            raise InputError("ranks are merged by torch.distributed; leave dist_sync_fn out")
        options.pop("compute_on_cpu", None)  # It always does.
        super().__init__(**options)
        self.key, self._class_axis, self._template = key, class_axis, tally.empty_like()
        logged = LoggedMetrics(tally, False, key)
        mode = logged.best_mode(key if isinstance(key, str) else key.name)
        # torchmetrics takes it for a constant of the class, and refuses to set it.
        vars(self)["higher_is_better"] = mode and mode == "max"
        # A subclass may count other things than it is given, so it shares its rows with none.
        is_plain = type(self).update is TallyMetric.update
        counted = repr(class_axis).encode() if is_plain else secrets.token_bytes()
        self._signature = hashlib.sha256(self._template.to_bytes() + counted).digest()
        self.add_state("rows", [])
        self.rows = self._no_rows()

    @classmethod
    def collection(
        cls, tally: AnyTally, keys: Metrics, *, prefix: str | None = None, **options: Any
    ) -> torchmetrics.MetricCollection:
        """A `MetricCollection` with a member for each key, all reading one tally.

        Args:
            tally: gives the settings.
            keys: keys and `classtally.Metric`s. They name the members, with "_" for any dot.
            prefix: starts each name, as in "val/".
            **options: for each `TallyMetric`.
        """
        members: dict[str, Any] = {
            (key if isinstance(key, str) else key.name).replace(".", "_"): cls(
                tally, key, **options
            )
            for key in listed(keys)
        }
        if not members:
            raise InputError('keys is empty; pass some, such as ["accuracy", "f1/macro"]')
        return torchmetrics.MetricCollection(
            members, prefix=prefix, compute_groups=[sorted(members)]
        )

    @property
    def tally(self) -> Any:
        """This rank's rows since the last `reset`; within `sync_context()`, those of all ranks."""
        return self.rows.tally

    @untraced
    def update(
        self,
        preds: Any,
        target: Any,
        *,
        weights: Any = None,
        mask: Any = None,
        ids: Any = None,
        by: Any = None,
        at: Any = None,
    ) -> None:
        """Add a batch, without waiting for the device.

        Args:
            preds: floats are scores, of the tally's `score_type`; integers are hard predictions.
            target: the true classes.
            weights, mask, ids, by, at: as in the tally's `update`.
        """
        more = {"weights": weights, "mask": mask, "ids": ids, "by": by, "at": at}
        arguments = {name: value for name, value in more.items() if value is not None}
        try:
            self.rows.add(self._named(preds, target) | arguments, self.update_count)
        except InputError as error:
            error.add_note("TallyMetric takes (preds, target): scores first, and labels second")
            if getattr(preds, "ndim", 0) > 2 and self._class_axis is None:
                error.add_note("If the classes are not on axis 1, build it with class_axis=-1")
            raise

    @untraced
    def forward(self, *arguments: Any, **named: Any) -> torch.Tensor:
        """Add a batch as `update` does, and give its own value. That waits for the device."""
        rows, number = self.rows, self.update_count
        # Of the metrics that share these rows, the first makes the batch's report for all.
        report = rows.last_batch if rows.batches == number + 1 else None
        if report is None:
            self.rows = self._no_rows()
            try:
                self.update(*arguments, **named)
                is_joint = self.dist_sync_on_step
                batch = all_merge(self.tally, self.process_group) if is_joint else self.tally
                report = overall(batch)
            finally:
                self.rows, self._update_count = rows, number
        self.update(*arguments, **named)
        rows.last_batch = report
        value = self._value(report)
        self._forward_cache = value  # type: ignore[assignment]
        return value

    @untraced
    def compute(self) -> torch.Tensor:
        """The value of all rows since the last `reset`, on all ranks. Every rank must call it."""
        return self._value(overall(self.tally))

    def reset(self) -> None:
        """Forget all rows."""
        self.rows = []  # type: ignore[assignment]  # torchmetrics clears it, and ours may be shared.
        super().reset()
        self.rows = self._no_rows()

    def merge_state(self, incoming_state: dict[str, Any] | torchmetrics.Metric) -> None:
        """Add the rows of another `TallyMetric`, or of its `metric_state`."""
        state = getattr(incoming_state, "metric_state", incoming_state)
        if not isinstance(state, Mapping) or not isinstance(state.get("rows"), _Rows):
            raise MergeError(f"cannot merge {type(incoming_state).__name__}; pass a TallyMetric")
        merged = self.tally.copy()
        merged.merge(state["rows"].tally)
        self._hold(merged)

    def plot(self, val: Any = None, ax: Any = None) -> Any:
        """Draw `val`, one value or several, as torchmetrics does; by default `compute()`."""
        return self._plot(val, ax)

    def state_dict(  # type: ignore[override]
        self, destination: dict[str, Any] | None = None, prefix: str = "", keep_vars: bool = False
    ) -> dict[str, Any]:
        """The rows, as tensors. A model's state has them only after `persistent(True)`."""
        is_wanted = destination is None or self._persistent["rows"]
        destination = torch.nn.Module.state_dict(
            self, destination=destination, prefix=prefix, keep_vars=keep_vars
        )  # type: ignore[type-var]
        assert destination is not None
        if is_wanted:
            data = bytearray(self.tally.to_bytes())
            destination[prefix + "tally"] = torch.frombuffer(data, dtype=torch.uint8)
            place = (0, 1) if self._is_synced else rank_and_size(self.process_group)
            destination[prefix + "rank_and_size"] = torch.tensor(place, device="cpu")
        return destination

    def extra_repr(self) -> str:
        return repr(self.key)

    def _load_from_state_dict(self, state: dict[str, Any], prefix: str, *rest: Any) -> None:
        if prefix + "tally" in state:
            tally = self._template.empty_like()
            tally.load_state_dict(
                {"classtally": state.pop(prefix + "tally").cpu().numpy().tobytes()}
            )
            saver, savers = state.pop(prefix + "rank_and_size").tolist()
            rank, size = rank_and_size(self.process_group)
            # Ranks mostly load one file, and only one of them may keep its rows.
            if rank != saver % size:
                if savers > 1 and tally.count:
                    warnings.warn(
                        f"the checkpoint has the rows of rank {saver} alone, so this epoch's "
                        f"{self.key} lacks the others'; save within the metric's sync_context()",
                        stacklevel=1,
                    )
                tally.reset()
            self._hold(tally)
        super()._load_from_state_dict(state, prefix, *rest)

    def _named(self, preds: Any, target: Any) -> dict[str, Any]:
        """`preds` and `target` as arguments of `update`, going by their types and shapes alone."""
        array = preds if isinstance(preds, torch.Tensor) else as_array("preds", preds)
        is_scores = "float" in str(array.dtype)
        arguments = {"labels": target, "scores" if is_scores else "predictions": preds}
        if array.ndim > 2:
            task = self._template.settings.task
            has_classes = task == "multilabel" or (task == "multiclass" and is_scores)
            if has_classes or array.ndim > np.ndim(target):
                arguments["class_axis"] = 1 if self._class_axis is None else self._class_axis
        return arguments

    def _value(self, report: Report) -> torch.Tensor:
        (value,) = report.to_dict(metrics=self.key).values()
        dtype = torch.float64 if self.dtype == torch.float64 else torch.float32
        return torch.tensor(value, dtype=dtype, device=self.device)

    def _no_rows(self) -> _Rows:
        return _Rows(self._template.empty_like(), self._signature)

    def _hold(self, tally: Any) -> None:
        """Take these rows in place of its own."""
        self._update_count, self._computed = self.update_count + 1, None
        self.rows = _Rows(tally, self._signature, self.update_count)

    def _apply(self, fn: Callable[..., Any], exclude_state: Sequence[str] = "") -> torch.nn.Module:
        """`to`, `cuda` and the like call this. The rows stay on the host."""
        return super()._apply(fn, ["rows", *exclude_state])

    def _reduce_states(self, incoming_state: dict[str, Any]) -> None:
        """How `wrappers.Running` adds up the batches that it has kept."""
        if isinstance(incoming_state["rows"], _Rows):  # One that it has not filled yet is a list.
            self.merge_state(incoming_state)

    def _copy_state_dict(self) -> dict[str, Any]:
        """What `unsync` puts back."""
        return {"rows": self.rows}

    def _sync_dist(self, dist_sync_fn: Any = None, process_group: Any = None) -> None:
        """`sync` calls this. Metrics that share their rows merge them once."""
        rows, group = self.rows, process_group or self.process_group
        # The ranks must agree, and one that has had no batch has not begun to share.
        if on_any_rank(rows.of_all_ranks is None or group is not self.process_group, group):
            merged = all_merge(rows.tally, group)
            rows.of_all_ranks = merged if group is self.process_group else None
        else:
            merged = rows.of_all_ranks
        self.rows = _Rows(merged, self._signature, rows.batches)

    def __getstate__(self) -> dict[str, Any]:
        """`clone` and `deepcopy` come this way too, and their rows must be their own."""
        rows = _Rows(self.tally.copy(), self._signature, self.rows.batches)
        return super().__getstate__() | {"rows": rows}
