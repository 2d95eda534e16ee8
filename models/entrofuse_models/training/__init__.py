"""Training: from a user's files to a checked bundle and its report."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from entrofuse_models.training.estimators import SDFMCSVM, GreyWolfSelector

__all__ = ["SDFMCSVM", "GreyWolfSelector"]


def __getattr__(name: str) -> Any:
    """`predict` shares this package's readers, and should not wait a second for scikit-learn."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.estimators"), name)
