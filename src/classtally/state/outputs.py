"""Whether a tally's rows came with scores, with hard predictions, or with both."""

from collections.abc import Iterable
from typing import NamedTuple

from classtally.errors import ClasstallyError, MergeError
from classtally.inputs.batch import Batch
from classtally.settings import Settings


class Outputs(NamedTuple):
    """All rows of a tally must be alike in this, or its results would cover different rows."""

    scores: bool  # whether they were given, and are kept
    predictions: bool  # whether they were given, or follow from the scores

    @classmethod
    def of(cls, settings: Settings, batch: Batch) -> Outputs:
        return cls(
            settings.keeps_scores and (batch.scores is not None or batch.top is not None),
            settings.predicts or batch.predictions is not None,
        )


def check_alike(several: Iterable[Outputs], error: type[ClasstallyError] = MergeError) -> None:
    if len(kinds := {*several}) < 2:
        return
    if len({kind.scores for kind in kinds}) > 1:
        raise error(
            "cannot mix rows that have scores with rows that have only predictions",
            argument="scores",
            remedy='give scores for all rows, or for none, or keep counts only with bins="off"',
        )
    raise error(
        "cannot mix rows that have predictions with raw scores that have no threshold",
        argument="threshold",
        remedy="give predictions for all rows, or set threshold=",
    )
