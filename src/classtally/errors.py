"""Everything that classtally raises or warns."""


class ClasstallyError(ValueError):
    """The base of classtally's errors.

    Attributes:
        argument: the name of the argument at fault, such as "scores".
        row: the position of the bad entry along the first axis of the array that was passed.
        column: its position along the second, if that array has two axes.
        remedy: the end of the message, which says what to do in Python.
        cause: the message without `remedy`, for a front end that words its own.

    All but `cause` are None where they do not apply.
    """

    def __init__(
        self,
        *message: object,
        argument: str | None = None,
        row: int | None = None,
        column: int | None = None,
        remedy: str | None = None,
    ) -> None:
        super().__init__(*message)
        self.argument, self.row, self.column = argument, row, column
        self.cause, self.remedy = str(self), remedy
        if remedy:
            self.args = (f"{self.cause}; {remedy}",)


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
