"""Finds frames in a stream of bytes, however it is cut and whatever lies between them."""

import re
from collections.abc import Callable, Mapping
from typing import Protocol


class Framer(Protocol):
    def split(self, chunk: bytes) -> tuple[list[bytes], int]:
        """The intact frames that this chunk completes, and the number of damaged ones."""

    def reset(self) -> None: ...


class HeaderFramer:
    """For frames whose first bytes give their length."""

    def __init__(self, lengths: Mapping[bytes, int], intact: Callable[[bytes], bool]) -> None:
        self._lengths = lengths
        self._intact = intact
        self._search = re.compile(b"|".join(map(re.escape, lengths))).search
        self._partial_header = max(map(len, lengths)) - 1
        self.reset()

    def reset(self) -> None:
        self._buffer = b""
        self._position = 0  # where the search goes on
        self._last_start = -1  # of the frame that ends at `_position`, if one does
        self._last_end = -1

    def split(self, chunk: bytes) -> tuple[list[bytes], int]:
        buffer = self._buffer + chunk
        position, last_start, last_end = self._position, self._last_start, self._last_end
        size = len(buffer)
        frames = []
        damaged = 0
        while position < size:
            header = self._search(buffer, position)
            start = header.start() if header else max(position, size - self._partial_header)
            if last_start < 0 or start == position:
                if not header or (end := start + self._lengths[header[0]]) > size:
                    position = start
                    break
                if self._intact(frame := buffer[start:end]):
                    frames.append(frame)
                    last_start = start
                    position = last_end = end
                    continue
            if last_start >= 0:
                # No frame follows the last one. That may itself have been noise that passed an 8-bit check by chance,
                # with the start of a good frame inside it, so search again from within it.
                damaged += 1
                position, last_start = last_start + 1, -1
            else:
                damaged += start > last_end
                position = start + 1
        used = position if last_start < 0 else last_start
        self._buffer = buffer[used:]
        self._position, self._last_end = position - used, last_end - used
        self._last_start = -1 if last_start < 0 else 0
        return frames, damaged


class DelimitedFramer:
    """For frames that end at a delimiter. `unpack` returns a frame's content, or None if it is damaged."""

    def __init__(self, delimiter: bytes, longest: int, unpack: Callable[[bytes], bytes | None]) -> None:
        self._delimiter = delimiter
        self._longest = longest
        self._unpack = unpack
        self.reset()

    def reset(self) -> None:
        self._unfinished = b""

    def split(self, chunk: bytes) -> tuple[list[bytes], int]:
        *pieces, unfinished = (self._unfinished + chunk).split(self._delimiter)
        self._unfinished = unfinished[-self._longest :]
        contents = [self._unpack(piece[-self._longest :]) for piece in pieces if piece]
        return [content for content in contents if content is not None], contents.count(None)
