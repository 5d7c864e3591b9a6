"""What one rank keeps during one pass over a stage's loaders."""

import math
from typing import Any

from classtally.inputs.arrays import as_array
from classtally.integrations.lightning.package import CombinedLoader
from classtally.integrations.repeats import Fingerprint, Padding
from classtally.tallies.window import AnyTally


class Epoch:
    """One rank's tallies for one pass over a stage's loaders."""

    def __init__(self, template: AnyTally, loaders: Any, world_size: int) -> None:
        self.loaders = CombinedLoader(loaders).flattened
        self.tallies: list[Any] = [template.empty_like() for _ in self.loaders]
        self.paddings: dict[int | None, Padding] = {}
        self.fingerprints = [Fingerprint([loader], world_size) for loader in self.loaders]
        self.is_fed = False
        self.is_partial = False  # whether it resumed from a checkpoint that lacked earlier batches
        self.has_pairs = False
        # Of the pairs. On a device it is a tensor, which is read at the end.
        self.is_order_sure: Any = False
        self.is_combined = False  # whether the loaders' batches come together, as one
        self._first_batch: int | None = None
        self.next_batch = 0

    def place_in_loader(self, batch: int) -> int:
        """After a checkpoint Lightning counts on, but a loader that has no state starts over."""
        if self._first_batch is None:
            resumes = all(hasattr(loader, "load_state_dict") for loader in self.loaders)
            self._first_batch = 0 if resumes else batch
        return batch - self._first_batch

    def named(self, labels: Any, scores: Any) -> dict[str, Any]:
        """A step's pair as arguments of `update`. It notes whether the order is beyond doubt."""
        if self.is_order_sure is not True:
            first, second = _as_array("labels", labels), _as_array("scores", scores)
            if size := math.prod(second.shape):
                self.has_pairs = True
                # Of halves that differ in size, `update` takes only the right order.
                if size != math.prod(first.shape):
                    self.is_order_sure = True
                else:
                    is_sure = ((second != 0) & (second != 1)).any() | self.is_order_sure
                    self.is_order_sure = is_sure if _is_on_device(is_sure) else bool(is_sure)
        return {"labels": labels, "scores": scores}

    def padding(self, loader: int | None) -> Padding:
        """Where one loader's repeats lie. None is all loaders, whose batches come together."""
        if loader not in self.paddings:
            loaders = self.loaders if loader is None else [self.loaders[loader]]
            self.paddings[loader] = Padding(loaders)
        return self.paddings[loader]


def _is_on_device(value: Any) -> bool:
    return not getattr(value, "is_cpu", True)


def _as_array(name: str, value: Any) -> Any:
    return value if _is_on_device(value) else as_array(name, value)
