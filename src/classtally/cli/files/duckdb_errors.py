"""Turns duckdb's errors, which are long and name its own options, into one line for the user."""

import re

from classtally.cli.errors import CommandError

WRONG_ENCODING = (
    "is not text in this encoding; pass --encoding, such as cp1252 or utf-16 for a file from "
    "Windows, or --format if it is not CSV; unpack it if it is packed and its name does not say so"
)
_STRAY_QUOTE = 'has a quote that is not closed; within quotes, write a quote as ""'
_CAUSES = {
    "Invalid unicode|codec can't decode|does not start with BOM": WRONG_ENCODING,
    "unterminated quote": _STRAY_QUOTE,
    "reached an invalid state": _STRAY_QUOTE,
    "has duplicate key|Map keys must be unique": "an object has one key twice; rename one",
    "Truncated compressed stream": "is cut short; write it again",
    "Maximum line size": f"is longer than 2 MB, or {_STRAY_QUOTE}",
}
_UNTIDY = re.compile(r"invalid state|unterminated quote|Original Line: \s*\nExpected Number")
_LONGEST_DETAIL = 200


class UntidyLinesError(CommandError):
    """A CSV file may have two kinds of line end, or a line of only spaces."""


def from_duckdb(path: str, message: str) -> CommandError:
    line = re.search(r"CSV Error on Line: (\d+)", message)
    where = f"line {int(line[1]):,}: " if line else ""
    kind = UntidyLinesError if _UNTIDY.search(message) else CommandError
    return kind(f"{path}: {where}{_cause(message)}")


def _cause(message: str) -> str:
    if cells := re.search(r"Expected Number of Columns: (\d+) Found: (\d+)", message):
        amount = "fewer" if int(cells[2]) < int(cells[1]) else "more"
        return (
            f"has {amount} cells than the header's {cells[1]}; mend or remove the line, and put "
            "quotes around cells that hold the delimiter"
        )
    if malformed := re.search(r"Malformed JSON.* in (?:line|record/value) (\d+): ([^.]+)", message):
        row = int(malformed[1]) - 1  # duckdb counts rows, not lines, and one too many
        return f"row {row:,}: malformed JSON ({malformed[2]}); mend it, and save the file as UTF-8"
    for sign, cause in _CAUSES.items():
        if re.search(sign, message):
            return cause
    first_line = message.partition("\n")[0]
    return re.sub(r'^[\w ]+ Error: | in file ".*?"(?=,)', "", first_line)[:_LONGEST_DETAIL].strip()
