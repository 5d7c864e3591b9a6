"""`classtally compare`: which files or columns are the new model's, and which the old one's."""

from argparse import Namespace
from typing import Any

from classtally.cli import paths, sources, states, terminal
from classtally.cli.errors import CommandError, concerning, message_for
from classtally.errors import FormatError
from classtally.extras import needs
from classtally.loading import load
from classtally.report.comparison import Comparison, SlicedComparison
from classtally.report.sliced import SlicedReport, overall_of
from classtally.tallies.comparing import compare


def comparison(options: Namespace, outputs: dict[str, str | None]) -> Comparison | SlicedComparison:
    """Load or score both models, and compare them. `outputs` are the files to write, by option."""
    tallies = _scored(options, outputs) if options.labels else _loaded(options, outputs)
    new, old = map(states.report_of, tallies)
    if isinstance(new, SlicedReport) != isinstance(old, SlicedReport):
        sliced = options.files[isinstance(old, SlicedReport)]
        terminal.say(f"only {sliced} has slices, so this compares all rows")
        new, old = overall_of(new), overall_of(old)
    both: Any = new, old
    with concerning(" and ".join(options.files)):
        found: Comparison | SlicedComparison = compare(*both)
    whole = found.overall if isinstance(found, SlicedComparison) else found
    if options.labels and not options.ids and whole.new.count and not whole.paired:
        terminal.say("the files do not have the same rows in one order; to pair them, pass --ids")
    if options.metric is not None:
        with concerning(f"--metric {options.metric}"):
            overall_of(new).result(options.metric)
    return found


def _loaded(options: Namespace, outputs: dict[str, str | None]) -> list[Any]:
    for path in options.files:
        paths.check([path], outputs)
    try:
        return [*map(load, options.files)]
    except FormatError as error:
        raise CommandError(
            f"{message_for(error)}; to compare files of predictions, pass --labels and --scores"
        ) from error


def _scored(options: Namespace, outputs: dict[str, str | None]) -> list[Any]:
    with needs("cli"):
        from classtally.cli.scoring import score_files

    if len(options.files) == 1:
        changes = _halves(options)
    else:
        changes = [{"files": [given]} for given in options.files]
    models = [Namespace(**vars(options) | change) for change in changes]
    with sources.opened([*dict.fromkeys(options.files)]) as files:
        for given in options.files:
            paths.check([file.path for file in files if file.given == given], outputs)
        return score_files(files, options, models)


def _halves(options: Namespace) -> list[dict[str, Any]]:
    """Each model's options, if one file has both: the first half of the columns are the new's."""
    option = "scores" if options.scores else "predictions"
    columns = getattr(options, option)
    half, is_odd = divmod(len(columns), 2)
    if is_odd:
        raise CommandError(
            f"--{option} has an odd number of columns; name the new model's and then as many of "
            "the old one's, or name two files"
        )
    if options.scores and half > 1 and len(options.labels) == 1 and not options.classes:
        raise CommandError(
            f"--scores has {half} columns for each model, so their names cannot be the classes; "
            "pass --classes"
        )
    return [{option: columns[:half]}, {option: columns[half:]}]
