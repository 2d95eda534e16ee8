"""Keeps nodes' text from steering a terminal."""


def printable(text: str) -> str:
    return "".join(letter if letter.isprintable() else "?" for letter in text)
