"""Figures beside their peers', as the rows of a Markdown table."""

from collections.abc import Sequence

import numpy as np

COLUMNS = "Case", "streamid", "Beside", "Speed"

Row = Sequence[str]


def line(row: Row) -> str:
    return f"| {' | '.join(row)} |"


def header(columns: Row) -> str:
    return f"\n{line(columns)}\n|{'---|' * len(columns)}"


def amount(value: float, unit: str = "") -> str:
    digits = np.format_float_positional(value, 3, fractional=False, trim="-") if abs(value) < 1000 else f"{value:,.0f}"
    return f"{digits}{'' if unit in ('', '%') else ' '}{unit}"


def figure(case: str, value: float, unit: str) -> Row:
    return case, amount(value, unit), "", ""


def beside(case: str, ours: float, theirs: float, unit: str, label: str) -> Row:
    return case, amount(ours, unit), f"{amount(theirs)}, {label}", ""


def faster(case: str, ours: float, theirs: float, unit: str, peer: str) -> Row:
    """From two costs."""
    return *beside(case, ours, theirs, unit, peer)[:-1], f"{theirs / ours:.{2 if theirs < ours else 1}f}x"
