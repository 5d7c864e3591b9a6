"""The entry point: carries out a subcommand, and turns its errors into an exit status."""

import os
import sys
import warnings
from argparse import Namespace
from collections.abc import Sequence
from typing import Any

from classtally import codec
from classtally.cli import comparing, output, paths, sources, states, terminal
from classtally.cli.arguments import parse
from classtally.cli.errors import CommandError, message_for
from classtally.cli.gate import Outcome
from classtally.errors import ClasstallyError, PrecisionWarning
from classtally.extras import needs

REQUIREMENT_FAILED = 1
BAD_INPUT = 2
INTERRUPTED = 130
PIPE_CLOSED = 141


def main(argv: Sequence[str] | None = None) -> int:
    """Carry out a command line, by default this process's, and return its exit status."""
    try:
        options = parse(argv)
        commands = {
            "score": _score,
            "merge": _merge,
            "report": _report,
            "compare": _compare,
            "serve": _serve,
        }
        with warnings.catch_warnings():
            # The table, the JSON and the requirements all show the bounds themselves.
            warnings.simplefilter("ignore", PrecisionWarning)
            warnings.showwarning = lambda message, *_, **__: terminal.say(str(message))
            return commands[options.command](options)
    except KeyboardInterrupt:
        return INTERRUPTED
    except BrokenPipeError:
        # Otherwise Python complains of the same pipe again as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return PIPE_CLOSED
    except ClasstallyError as error:
        terminal.say(message_for(error))
    except OSError as error:
        terminal.say(f"{error.filename}: {error.strerror}" if error.filename else str(error))
    except (CommandError, ModuleNotFoundError) as error:
        terminal.say(str(error))
    return BAD_INPUT


def _score(options: Namespace) -> int:
    with needs("cli"):
        from classtally.cli.scoring import score_files

    output.check_plot(options.plot)
    outputs = {"--save": options.save, "--plot": options.plot} | output.checked_html(options.html)
    with sources.opened(options.files) as files:
        paths.check([file.path for file in files], outputs)
        (tally,) = score_files(files, options, [options])
    return _present(tally.compute(), options, tally)


def _merge(options: Namespace) -> int:
    paths.check(options.files, {"--output": options.output})
    states.merged(options).save(options.output)
    return 0


def _report(options: Namespace) -> int:
    paths.check(options.files, {"--plot": options.plot} | output.checked_html(options.html))
    output.check_plot(options.plot)
    return _present(states.report_of(states.merged(options)), options)


def _compare(options: Namespace) -> int:
    return _present(comparing.comparison(options, output.checked_html(options.html)), options)


def _serve(options: Namespace) -> int:
    with needs("dashboard"):
        from classtally.live.server import serve_directory

    given = {"host": options.host, "port": options.port, "until": options.until}
    serve_directory(options.directory, **{k: v for k, v in given.items() if v is not None})
    return 0


def _present(outcome: Outcome, options: Namespace, tally: Any = None) -> int:
    """Print the outcome, write the files asked for, and give the exit status."""
    # Whatever can be refused comes before the first write.
    verdicts = [each.check(outcome) for each in options.require]
    text = (output.as_json if options.json else output.as_table)(outcome, options)
    if isinstance(outcome, states.AnyReport) and options.plot:
        codec.write_file(options.plot, output.as_picture(outcome, options.plot))
    if tally is not None and options.save:
        tally.save(options.save)
    if options.html:
        outcome.save_html(options.html)
    terminal.show(text)
    for message in filter(None, (verdict.message for verdict in verdicts)):
        terminal.say(message)
    return 0 if all(verdict.holds for verdict in verdicts) else REQUIREMENT_FAILED
