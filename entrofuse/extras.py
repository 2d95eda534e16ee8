"""Turns a missing optional dependency into advice."""


def missing_extra(feature: str, extra: str, error: ModuleNotFoundError) -> str:
    return (
        f"{feature} needs the '{extra}' extra ({error.name} is missing). "
        f"In the Entrofuse checkout, run: pip install '.[{extra}]'"
    )
