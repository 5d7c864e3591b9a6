"""Classification metrics on streams: update per batch, merge shards, read at any time."""

from classtally.alerts.alert import Alert
from classtally.alerts.watch import Watch
from classtally.errors import (
    ClasstallyError,
    FormatError,
    InputError,
    MergeError,
    PrecisionWarning,
    UnavailableError,
)
from classtally.evaluation.evaluate import evaluate
from classtally.evaluation.scorer import scorer
from classtally.inputs.keys import Interval
from classtally.inputs.reduced import ReducedScores
from classtally.live import Publisher, serve
from classtally.loading import from_bytes, load
from classtally.metrics.definition import Metric
from classtally.metrics.reliability import Reliability
from classtally.metrics.thresholds import OperatingPoint, PrCurve, RocCurve
from classtally.report.comparison import Comparison, SlicedComparison
from classtally.report.difference import Difference
from classtally.report.report import Report
from classtally.report.result import Result
from classtally.report.sliced import SlicedReport
from classtally.state.logits import log_odds
from classtally.tallies.base import merge
from classtally.tallies.comparing import compare
from classtally.tallies.sliced import Sliced
from classtally.tallies.tally import Tally
from classtally.tallies.tasks import Binary, Multiclass, Multilabel
from classtally.tallies.window import Window
from classtally.tracing import untrace_methods

__version__ = "0.2.0.dev0"

__all__ = [
    "Alert",
    "Binary",
    "ClasstallyError",
    "Comparison",
    "Difference",
    "FormatError",
    "InputError",
    "Interval",
    "MergeError",
    "Metric",
    "Multiclass",
    "Multilabel",
    "OperatingPoint",
    "PrCurve",
    "PrecisionWarning",
    "Publisher",
    "ReducedScores",
    "Reliability",
    "Report",
    "Result",
    "RocCurve",
    "Sliced",
    "SlicedComparison",
    "SlicedReport",
    "Tally",
    "UnavailableError",
    "Watch",
    "Window",
    "compare",
    "evaluate",
    "from_bytes",
    "load",
    "log_odds",
    "merge",
    "scorer",
    "serve",
]

untrace_methods(map(globals().get, __all__))
