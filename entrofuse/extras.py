"""Turns a missing optional dependency into advice."""

from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def naming_missing_extra(feature: str, extra: str | None) -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        if extra is None:
            raise
        raise ModuleNotFoundError(
            f"{feature} needs the '{extra}' extra ({error.name} is missing). "
            f"In the Entrofuse checkout, run: pip install '.[{extra}]'",
            name=error.name,
        ) from None
