"""What `Window.history()` gives."""

from typing import Any

from classtally.report import long_form
from classtally.report.data_frames import Columns
from classtally.report.sliced import report_of
from classtally.state.state import State


class History(dict[float, Any], long_form.HasFrame):
    """Each pane's report by its start in epoch seconds, oldest first."""

    def __init__(self, states: dict[float, State], empty: State) -> None:
        super().__init__((start, report_of(state)) for start, state in states.items())
        self._states, self._empty = states, empty

    def _frame_columns(self, request: long_form.Request) -> Columns:
        states = {start: self._states[start] for start in self}
        return long_form.of_history(states, self._empty, request)
