"""Estimating tokens without a tokenizer, which would be slow to load and right for one model."""

import math
import string


def _byte_classes() -> bytes:
    members = {
        "a": string.ascii_lowercase.encode(),
        "q": b"qz",  # rare in words, so a sign of random letters
        "A": string.ascii_uppercase.encode(),
        "0": string.digits.encode(),
        " ": b" ",
        ".": string.punctuation.encode() + b"\n",
        "u": bytes([*range(0x80, 0xC0), *range(0xE0, 0x100)]),  # UTF-8, but the first of two bytes
    }
    classes = {byte: ord(name) for name, group in members.items() for byte in group}
    return bytes(classes.get(byte, ord("-")) for byte in range(256))


_CLASSES = _byte_classes()
# Tokens for each byte of a class, and for each place where one class follows another.
_WEIGHTS = {
    b"a": 0.12,
    b"q": 4.0,
    b"A": 0.45,
    b"0": 0.4,
    b".": 0.55,
    b"u": 0.6,
    b" ": 0.5,
    b" 0": 1.0,
    b".a": 0.4,
    b".0": 0.9,
    b"aA": 0.7,
    b"a0": 1.0,
    b"A0": 1.0,
    b"0a": 0.8,
    b"0A": 0.6,
}


def count_tokens(text: str) -> int:
    """Meant to be close or a little high, also for digits, hashes and scripts other than Latin."""
    classes = text.encode(errors="replace").translate(_CLASSES)
    weighted = sum(classes.count(run) * weight for run, weight in _WEIGHTS.items())
    return math.ceil(max(weighted, len(text) / 4))
