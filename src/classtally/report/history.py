"""What `Window.history()` gives."""

from typing import Any

from classtally.report import flat, long_form
from classtally.report.data_frames import Library, as_frame, check_library
from classtally.report.sliced import report_of
from classtally.state.state import State


class History(dict[float, Any]):
    """Each pane's report by its start in epoch seconds, oldest first."""

    def __init__(self, states: dict[float, State], empty: State) -> None:
        super().__init__((start, report_of(state)) for start, state in states.items())
        self._states, self._empty = states, empty

    def to_frame(
        self,
        per_class: bool = False,
        *,
        metrics: flat.Metrics | None = None,
        intervals: bool | None = None,
        library: Library = "pandas",
    ) -> Any:
        """Each pane's `to_frame()` in turn, with its `start` in UTC as the first column.

        The arguments are those of `Report.to_frame`.
        """
        check_library(library)
        states = {start: self._states[start] for start in self}
        request = long_form.Request(per_class, metrics, intervals)
        return as_frame(long_form.of_history(states, self._empty, request), library)
