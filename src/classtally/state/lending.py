"""With `intervals=True`, exact scores are kept once: the replicates lend them to the whole.

While no group is binned, the replicates hold every score, and the whole's histograms stay empty.
A report sorts a copy of its own. Once a group is binned, the whole takes the scores for good, and
only then may replicates be binned too.
"""

from typing import Any

from classtally.codec import require
from classtally.state.histograms import Histograms
from classtally.state.part import Part, Totals
from classtally.state.replicates import CODE_BITS, Replicates

Parts = dict[type[Part], Any]


def are_lent(parts: Parts) -> bool:
    """Whether the scores of a state with these parts are in its replicates alone."""
    if Replicates not in parts or (whole := parts.get(Histograms)) is None:
        return False
    return not (whole.bins or whole.binning.groups or any(e.scores.size for e in whole.exact))


def with_scores(parts: Parts) -> Parts:
    """These parts, with the whole's scores in its histograms. No score is copied yet."""
    if not are_lent(parts):
        return parts
    filled, pieces = dict(parts), parts[Replicates].pieces
    for kind, whole in parts.items():
        if issubclass(kind, Histograms):
            lent = [piece.parts[kind].regrouped(piece.cells >> CODE_BITS) for piece in pieces]
            filled[kind] = whole.merged(lent, whole.binning)
    return filled


def check_parts(parts: Parts, totals: Totals) -> None:
    """Raise FormatError unless loaded parts fit their totals. Lent scores are checked just once."""
    for kind, part in parts.items():
        if are_lent(parts) and issubclass(kind, Histograms):
            is_exact = not part.bins and not parts[Replicates].piece.parts[kind].bins
            require(is_exact and not part.exact[0].scores.size, "histograms do not fit the counts")
        else:
            part.check(totals)
