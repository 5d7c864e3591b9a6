"""Everything that classtally raises or warns."""


class ClasstallyError(ValueError):
    """The base of classtally's errors.

    Attributes:
        argument: the name of the argument at fault, such as "scores".
        row: the position of the bad entry along the first axis of the array that was passed.
        column: its position along the second, if that array has two axes.

    Each is None where it does not apply.
    """

    def __init__(
        self,
        *message: object,
        argument: str | None = None,
        row: int | None = None,
        column: int | None = None,
    ) -> None:
        super().__init__(*message)
        self.argument, self.row, self.column = argument, row, column


class InputError(ClasstallyError):
    """An argument is wrong. The tally is unchanged."""


class UnavailableError(InputError):
    """The tally does not hold what this result needs."""


class MergeError(ClasstallyError):
    """Two tallies cannot be merged. Both are unchanged."""


class FormatError(ClasstallyError):
    """Saved state is damaged, inconsistent or from a newer version."""


class PrecisionWarning(UserWarning):
    """A binned result has wide bounds."""
