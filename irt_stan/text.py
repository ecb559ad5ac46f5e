"""The text of a user's file."""

from typing import NamedTuple

from bs4 import UnicodeDammit


class Decoded(NamedTuple):
    text: str
    is_unicode: bool


def decoded(content: bytes) -> Decoded:
    """As its byte-order mark says, or else as UTF-8, or else as Excel saves it in the West."""
    found = UnicodeDammit(content, user_encodings=["utf-8", "windows-1252"])
    return Decoded(found.unicode_markup or "", "utf" in (found.original_encoding or "utf"))
