"""Everything that classtally raises or warns."""


class ClasstallyError(ValueError):
    """The base of classtally's errors."""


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
