"""Progress, failures and text tables."""

import sys
from collections.abc import Sequence


class BenchError(Exception):
    """Something happened that would make the figures wrong."""


class Skipped(Exception):
    """This machine cannot run a scenario."""


def progress(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def print_table(title: str, lines: Sequence[Sequence[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(*lines)]
    print(f"\n{title}")
    for name, *figures in lines:
        cells = [figure.rjust(width) for figure, width in zip(figures, widths[1:])]
        print("  " + "   ".join([name.ljust(widths[0]), *cells]).rstrip(), flush=True)
