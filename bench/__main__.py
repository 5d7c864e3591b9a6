"""Run the benchmarks, print a Markdown table, and exit with 1 if a target is missed."""

import argparse
import gc
import importlib
import sys
import warnings

GROUPS = (
    "core",
    "scaling",
    "wide",
    "questions",
    "one_call",
    "intervals",
    "polling",
    "windows",
    "slices",
    "distributed",
    "live",
    "alerts",
    "command",
    "gpu",
)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("groups", nargs="*", help=f"some of: {', '.join(GROUPS)}")
    parser.add_argument("-k", default="", help="only the cases whose name has this text")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    missed = 0
    for group in arguments.groups or GROUPS:
        module = importlib.import_module(f"bench.{group}")
        gc.freeze()  # The peers' modules would make each full collection take half a second.
        print(f"\n### {module.__doc__.splitlines()[0].rstrip('.')}\n")
        print("| Work | classtally | Against | Ratio | Target |\n|---|---|---|---|---|")
        for work, case in module.cases():
            if arguments.k in work:
                row = case()
                missed += not row.met
                print(row.line(work), flush=True)
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
