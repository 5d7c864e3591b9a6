"""The subcommands' options and help."""

import codecs
import os
from argparse import SUPPRESS, ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Sequence
from typing import Any, NoReturn, get_args

import classtally
from classtally.cli.errors import CommandError
from classtally.cli.gate import Requirement
from classtally.settings import MAX_BINS, MIN_BINS, ScoreType

_HIGHEST_PORT = 65_535


class _Parser(ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise CommandError(f"{message} (see {self.prog} --help)")


def parse(argv: Sequence[str] | None) -> Namespace:
    parser = _Parser(prog="classtally", description="Classification metrics of files and shards.")
    parser.add_argument("--version", action="version", version=classtally.__version__)
    commands = parser.add_subparsers(dest="command", required=True)

    def command(name: str, summary: str, usage: str) -> ArgumentParser:
        return commands.add_parser(
            name, help=summary, description=summary, usage=f"%(prog)s {usage}", allow_abbrev=False
        )

    score = command(
        "score",
        "Score predictions in CSV, Parquet, Arrow or JSON Lines: files, folders, or - for a pipe.",
        "FILE... --labels COL... (--scores COL... | --predictions COL...) [options]",
    )
    _add_files(score, "FILE", are_required=False)  # They may be among the words of --by.
    _add_columns(score)
    _add_settings(score)
    _add_reading(score)
    _add_report_output(score, "keep what every 95%% interval needs, and show them").add_argument(
        "--save", metavar="OUT", help="save the state, to merge or compare later"
    )

    merge = command("merge", "Merge saved states into one.", "SHARD... -o OUT [--bins N]")
    _add_states(merge, "SHARD")
    merge.add_argument("-o", "--output", required=True, metavar="OUT", help="the file to write")

    report = command("report", "Report on saved states, merged.", "STATE... [options]")
    _add_states(report, "STATE")
    _add_report_output(report, "show the 95%% intervals that the states can give")

    compare = command(
        "compare",
        "Compare a new model with an old one, by a paired test.",
        "NEW OLD [options]  (two saved states)\n"
        "       %(prog)s NEW OLD --labels COL... --scores COL... [options]  (two files)\n"
        "       %(prog)s FILE --labels COL... --scores NEW... OLD... [options]",
    )
    _add_files(compare, "FILE", are_required=False)
    _add_columns(compare, are_required=False)
    _add_settings(compare)
    _add_reading(compare)
    _add_output(compare).add_argument(
        "--metric", metavar="KEY", help="the one to show by class and by slice, such as f1"
    )
    # It always has them, but a line that was written for `score` should work too.
    compare.add_argument("--intervals", action="store_true", default=True, help=SUPPRESS)

    serve = command("serve", "Serve a dashboard of published snapshots.", "DIRECTORY [options]")
    serve.add_argument("directory", metavar="DIRECTORY")
    serve.add_argument("--host", help="the address to listen on (default: 127.0.0.1)")
    serve.add_argument("--port", type=_port, help="the port to listen on; 0 picks a free one")
    serve.add_argument(
        "--until",
        choices=("now", "newest"),
        help="end a window at the clock (default), or at the newest rows if labels come late",
    )
    options = parser.parse_args(argv)
    if options.command == "score":
        _part_keys_from_files(options)
        if not options.files:
            score.error("the following arguments are required: FILE, before --labels and the like")
    if options.command == "compare":
        _part_keys_from_files(options)
        _check_comparison(compare, options)
    return options


def _check_comparison(parser: ArgumentParser, options: Namespace) -> None:
    if options.labels:
        if not (options.scores or options.predictions):
            parser.error("one of the arguments --scores --predictions is required")
        if len(options.files) not in (1, 2):
            parser.error("name one file or folder with both models' columns, or one for each model")
        return
    if len(options.files) != 2:
        parser.error("name two saved states, NEW and OLD; or for predictions, pass --labels")
    for_files = _Parser()
    _add_columns(for_files, are_required=False)
    _add_settings(for_files)
    _add_reading(for_files)
    for name, default in vars(for_files.parse_args([])).items():
        if getattr(options, name) != default:
            parser.error(f"--{name.replace('_', '-')} is for predictions, which need --labels")


def _part_keys_from_files(options: Namespace) -> None:
    """If no file is named elsewhere, the words of a --by are files from the first that is one."""
    for words in options.by:
        if not options.files:
            at = next((at for at in range(1, len(words)) if _is_input(words[at])), len(words))
            options.files, words[at:] = words[at:], []
    options.by = [column for words in options.by for column in words]
    if not options.files and len(options.by) > 1:
        options.files = [options.by.pop()]  # It is then reported as missing.


def _is_input(word: str) -> bool:
    """A folder may be called as a column is, such as `day`, so it counts only as `day/`."""
    return word == "-" or (os.path.exists(word) and (os.sep in word or not os.path.isdir(word)))


def _add_columns(parser: ArgumentParser, are_required: bool = True) -> None:
    group = parser.add_argument_group("columns")
    several: dict[str, Any] = {"nargs": "+", "action": "extend", "metavar": "COL"}
    group.add_argument(
        "--labels",
        required=are_required,
        help="the true class; several columns are multilabel",
        **several,
    )
    either = group.add_mutually_exclusive_group(required=are_required)
    either.add_argument(
        "--scores",
        help="the positive class's score, a column for each class, or a column of lists",
        **several,
    )
    either.add_argument(
        "--predictions", help="hard predictions: a column for each of --labels", **several
    )
    group.add_argument("--weights", metavar="COL", help="the weight of each row")
    group.add_argument(
        "--ids",
        metavar="COL",
        help="what was sampled independently, such as the user; for intervals",
    )
    group.add_argument(
        "--by",
        nargs="+",
        action="append",
        default=[],
        metavar="COL",
        help="also report on each value of this column, or each combination of several",
    )


def _add_settings(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("settings").add_argument
    add(
        "--classes",
        nargs="+",
        action="extend",
        metavar="NAME",
        help="the classes in the order of --scores (default: the columns' names); for one score "
        "column, the negative and the positive",
    )
    add("--positive", metavar="NAME", help="the positive of two classes (default: 1 or true)")
    add(
        "--score-type",
        choices=get_args(ScoreType),
        default="probability",
        help="what the scores are (default: probability)",
    )
    add(
        "--threshold",
        nargs="+",
        action="extend",
        type=float,
        metavar="T",
        help="the lowest score that predicts a positive (default: 0.5, or 0 for logits); "
        "multilabel takes one, or one for each label",
    )
    add(
        "--bins",
        type=_bins,
        default="auto",
        metavar="N",
        help="the most bins a class, or exact, off or auto (default: exact up to 2^26 scores)",
    )
    add("--calibration", action="store_true", help="add log loss, Brier and calibration error")
    add("--top-k", type=_count, metavar="K", help="add top-K accuracy (multiclass)")
    add("--pairwise", action="store_true", help="add one-vs-one ROC-AUC (multiclass)")
    add("--samples", action="store_true", help="add averages over the rows (multilabel)")
    add(
        "--ignore",
        action="append",
        default=[],
        metavar="LABEL",
        help="leave out the rows with this label, such as -100; may be repeated",
    )
    add(
        "--skip-unlabelled",
        "--skip-unlabeled",
        action="store_true",
        help="leave out the rows that have no label yet, and say how many",
    )
    add("--max-slices", type=int, default=1000, metavar="N", help="for --by (default: 1000)")


def _add_reading(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("reading").add_argument
    add(
        "--format",
        choices=("csv", "parquet", "arrow", "jsonl"),
        help="(default: by the name, or else csv)",
    )
    add("--delimiter", type=_delimiter, metavar="CHAR", help="of CSV (default: , ; | or a tab)")
    add(
        "--decimal",
        choices=(".", ","),
        metavar="MARK",
        help="the decimal mark, . or , (default: the one that the first rows have)",
    )
    add("--encoding", type=_encoding, default="utf-8", help="of CSV (default: utf-8)")


def _add_files(parser: ArgumentParser, metavar: str, are_required: bool = True) -> None:
    parser.add_argument("files", nargs="+", metavar=metavar).required = are_required
    parser.add_argument(
        "--allow-copies", action="store_true", help="count files that are alike in every byte"
    )


def _add_states(parser: ArgumentParser, metavar: str) -> None:
    _add_files(parser, metavar)
    parser.add_argument("--bins", type=_bins, metavar="N", help="first coarsen each to N bins")


def _add_output(parser: ArgumentParser) -> Any:
    group = parser.add_argument_group("output")
    add = group.add_argument
    add("--json", action="store_true", help="print one JSON object instead of the table")
    add("--all", action="store_true", help="per-class values in JSON; a table that is not cut")
    add("--html", metavar="FILE", help="also save the results as one web page")
    add(
        "--require",
        action="append",
        default=[],
        type=Requirement,
        metavar="TEST",
        help="exit with 1 unless this holds, such as 'recall/macro>=0.7'; may be repeated",
    )
    return group


def _add_report_output(parser: ArgumentParser, about_intervals: str) -> Any:
    group = _add_output(parser)
    add = group.add_argument
    add("--plot", metavar="FILE", help="draw the curves to a .png, .svg, .pdf or .jpg file")
    add("--intervals", action="store_true", help=about_intervals)
    return group


def _bins(text: str) -> int | str:
    if text in ("auto", "exact", "off"):
        return text
    if text.isdecimal() and MIN_BINS <= int(text) <= MAX_BINS:
        return int(text)
    raise ArgumentTypeError(
        f"{text!r} is not auto, exact, off or a number from {MIN_BINS} to {MAX_BINS}"
    )


def _count(text: str) -> int:
    if text.isdecimal() and int(text):
        return int(text)
    raise ArgumentTypeError(f"{text!r} is not a whole number from 1 up")


def _delimiter(text: str) -> str:
    text = text.replace("\\t", "\t")
    if len(text) != 1 or text in '"\r\n':
        raise ArgumentTypeError(f"{text!r} is not one character that can separate cells")
    return text


def _encoding(text: str) -> str:
    try:
        "a".encode(text)
    except LookupError:
        raise ArgumentTypeError(f"{text!r} is not an encoding, such as cp1252 or utf-16") from None
    return codecs.lookup(text).name.removesuffix("-sig")


def _port(text: str) -> int:
    if text.isdecimal() and int(text) <= _HIGHEST_PORT:
        return int(text)
    raise ArgumentTypeError(f"{text!r} is not a number from 0 to {_HIGHEST_PORT}")
