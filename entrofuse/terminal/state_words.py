"""A state of health as the verb of a sentence."""

_VERBS = {
    "disagrees": "disagrees",
    "offset": "has an offset",
    "gain": "has the wrong gain",
    "out_of_range": "is out of range",
    "clock": "disagrees about the time",
    "window": "has another window length",
    "losing": "is losing data",
    "duplicate": "is a duplicate",
}


def state_words(state: str) -> str:
    return _VERBS.get(state, f"is {state}")
