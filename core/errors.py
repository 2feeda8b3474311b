"""The error that bad input raises, and help in wording it."""

from collections.abc import Iterable

from pydantic import ValidationError


class HedgerowError(ValueError):
    """Bad input. The message says where it is and what to do; no state has changed."""


def listing(names: Iterable[object], most: int = 8) -> str:
    """Quote names for a message, cutting a long list short.

    >>> listing("abc", most=2)
    "'a', 'b' and 1 more"
    """
    quoted = [repr(name) for name in names]
    rest = f" and {len(quoted) - most} more" if len(quoted) > most else ""
    return ", ".join(quoted[:most]) + rest


def explain(error: ValidationError) -> str:
    """Put pydantic's findings on one line."""
    findings = []
    for finding in error.errors():
        message = finding["msg"].removeprefix("Value error, ")
        place = finding["loc"]
        findings.append(f"{place[0]}={finding['input']!r}: {message}" if place else message)
    return "; ".join(findings)
