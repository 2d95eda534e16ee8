"""What one line of a microcontroller's text says, on its own: named values, a row of fields, or a header."""

import json
import re
from functools import lru_cache, reduce
from math import nan
from operator import add, xor

from entrofuse_bridge.samples import channel_name

_NUMBER = r"[-+]?(?:\d++\.?\d*+|\.\d++)(?:e[-+]?\d++)?"
_NOT_FINITE = r"[-+]?(?:nan|inf(?:inity)?|ovf)"
_NO_VALUE = rf"{_NOT_FINITE}|null|none|n/?a"
_UNIT = r"[°*]?C|%(?:RH)?|pp[mb]|[uµ]g/m[3³]|[hk]?Pa|m?[VA]|lu?x|[cm]m|dB"
_FLAGS = re.IGNORECASE | re.ASCII

_is_number = re.compile(_NUMBER, _FLAGS).fullmatch
_is_no_value = re.compile(rf"{_NO_VALUE}|-*", _FLAGS).fullmatch
_pair = re.compile(
    rf"""(?P<key>[a-z_][\w.-]*+(?:\ ?\([^()]{{1,12}}\))?) \s*
         (?: [=:] \s* (?P<value>{_NUMBER}|{_NO_VALUE}) (?:\ ?(?:{_UNIT})(?!\s*[=:]))?
           | = (?P<text>[a-z][\w.-]*+|"[^"]*+"|\d[\d-]*+[T:][\d:.+Z-]++|) )
         (?:[\s,;&|]++|\Z)""",
    _FLAGS | re.VERBOSE,
).match
_bare_non_number = re.compile(rf"(?<=[:,[])\s*+{_NOT_FINITE}(?=\s*+[],}}])", _FLAGS)
_is_label = re.compile(r"[^\W\d][\w.%/°-]*+(?: [\w.%/°-]++){0,2}(?<!\.) ?(?:\([^()]*+\)|\[[^][]*+\])?").fullmatch
# Words of start-up and error messages, which would otherwise pass for a header or a key.
_has_message_word = re.compile(
    r"\b(?:boot|start|init(?:iali[sz]e?)?|ready|wait|please|hello|welcome|error|fail|warn|retry|reset|restart|connect"
    r"|found|done|ok|setup|version|firmware|calibrat|warm|timeout)(?:e?d|ing|ure)?\b",
    _FLAGS,
).search
_checked = re.compile(rb"\$?(.*)\*([0-9A-Fa-f]{2})", re.DOTALL).fullmatch

# A number that every style reads alike, where a value may stand.
_PLAIN_NUMBER = r"-?(?:[1-9]\d*+|0)(?:\.\d++)?+(?:[eE][-+]?\d++)?+|nan"
_value_place = re.compile(rf"(?<![^\s,;=:])(?:{_PLAIN_NUMBER})(?![^\s,;}}])", re.ASCII)


def checksum(body: bytes) -> int:
    return reduce(xor, body, 0)


def split_checksum(line: bytes) -> tuple[bytes, bool | None]:
    """The line without its `*HH`, and whether that was right; None if it has none."""
    if not (found := _checked(line)):
        return line, None
    return found[1], checksum(found[1]) == int(found[2], 16)


def number(field: str) -> float | None:
    """NaN where firmware says that it has no value; None if the field is something else."""
    if _is_number(field):
        return float(field)
    return nan if _is_no_value(field) else None


def named_values(text: str) -> list[tuple[str, float]] | None:
    """The numbers of a JSON object or of `key=value` pairs; None if the line is neither. ValueError on bad JSON."""
    return _json_values(text) if text.startswith("{") else _pair_values(text)


def _json_values(text: str) -> list[tuple[str, float]]:
    try:
        return _flatten(json.loads(_bare_non_number.sub("null", text), parse_int=float), "")
    except (ValueError, RecursionError):
        raise ValueError("JSON that is cut or malformed") from None


def _flatten(value: object, key: str) -> list[tuple[str, float]]:
    match value:
        case dict():
            return [pair for name, inner in value.items() for pair in _flatten(inner, f"{key}_{name}")]
        case list():
            return [pair for place, inner in enumerate(value, 1) for pair in _flatten(inner, f"{key}_{place}")]
        case float() | bool():
            return [(key, float(value))]
        case str():
            return [(key, float(value))] if _is_number(value) else []
    return [(key, nan)]


def _pair_values(text: str) -> list[tuple[str, float]] | None:
    values = []
    position = 0
    while position < len(text):
        if not (pair := _pair(text, position)):
            return None
        if pair["value"]:
            values.append((pair["key"], float(pair["value"]) if _is_number(pair["value"]) else nan))
        position = pair.end()
    return [] if len(values) == 1 and _has_message_word(values[0][0]) else values


def fields(text: str) -> list[str]:
    if ";" in text:
        parts = text.replace(",", ".").split(";")  # with semicolons, a comma is the decimal mark
    else:
        parts = text.split("," if "," in text else "\t" if "\t" in text else None)
    return [part.strip().strip('"') for part in parts]


def is_spaced(text: str) -> bool:
    """Whether only spaces part this line's fields, as they part the words of a message."""
    return not any(separator in text.rstrip(",;") for separator in ",;\t")


def header_names(text: str) -> tuple[str, ...] | None:
    """The channels that this line names, or None if it does not look like a header."""
    labels = fields(text.lstrip("# ").rstrip(",;"))
    if not labels or not all(_is_label(label) and number(label) is None for label in labels):
        return None
    names = tuple(map(channel_name, labels))
    messages = sum(bool(_has_message_word(label)) for label in labels)
    # Among three or more columns, one may well be called "error".
    is_message = messages > (1 if "," in text and len(labels) > 2 else 0)
    return names if all(names) and len(set(names)) == len(names) and not is_message else None


def shape(text: str) -> tuple[str, ...]:
    """What stands between the numbers of a line."""
    return tuple(_value_place.split(text))


@lru_cache(maxsize=16)
def has_value_at_each_place(between: tuple[str, ...]) -> bool:
    """Whether the values of any line of this shape are exactly its numbers, in order. Tried on 1, 2, 3..."""
    places = range(1, len(between))
    text = "".join(f"{words}{place}" for words, place in zip(between, places, strict=False)) + between[-1]
    try:
        pairs = named_values(text.strip())
    except ValueError:
        return False
    if pairs is not None:
        return [value for _, value in pairs] == list(places)
    cells = list(map(str, places))
    return fields(text.strip()) in (cells, [*cells, ""])


@lru_cache(maxsize=16)
def shape_pattern(between: tuple[str, ...], wanted: tuple[bool, ...]) -> re.Pattern[bytes]:
    """Matches lines of this shape, with a group for each wanted number."""
    numbers = [f"({_PLAIN_NUMBER})" if keep else f"(?:{_PLAIN_NUMBER})" for keep in wanted]
    return re.compile("".join(map(add, map(re.escape, between), [*numbers, ""])).encode())
