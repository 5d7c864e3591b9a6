"""What a watch reports."""

from typing import NamedTuple

from classtally.inputs.keys import Key
from classtally.settings import Name

NO_ROWS = "rows"


class Alert(NamedTuple):
    """A fall that has not recovered, or rows that have stopped coming.

    Attributes:
        metric: "accuracy", "recall", "specificity", "precision" or "roc_auc"; "rows" if they have
            stopped. Precision is that at the earlier recall and mix of classes.
        cls: the class, or None if the fall is not that of one class.
        slice: the slice's key, or None if the fall is not that of one slice.
        since: when it began, in epoch seconds.
        before: the level before that; for "rows", the rows a second.
        now: the level since its last change.
        in_slice: whether it is of one slice, whose key may itself be None.
        weighted: whether `before` and `now` are weighted. If not, each row counts once in them,
            whatever its weight.
        related: the other falls that this one accounts for: the largest 100, largest first.
        related_count: how many of those there are in all.
        until: when it ended, in epoch seconds; None while it stands.
    """

    metric: str
    cls: Name | None
    slice: Key
    since: float
    before: float
    now: float
    in_slice: bool = False
    weighted: bool = False
    related: tuple[Alert, ...] = ()
    related_count: int = 0
    until: float | None = None
