"""Keeps text in a CSV cell from running as a formula in a spreadsheet."""

import re

# Text that would run, or that already looks guarded. A plain signed number is harmless.
_FORMULA = re.compile(r"(?![+-]\d+(?:\.\d+)?\Z)'*\s*[=+\-@\t\r]")


def as_text(cell: str) -> str:
    return f"'{cell}" if _FORMULA.match(cell) else cell


def as_written(cell: str) -> str:
    """Undo `as_text`."""
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell, 1) else cell
