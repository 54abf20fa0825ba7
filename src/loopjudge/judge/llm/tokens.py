"""Estimating tokens without a tokenizer, which would be slow to load and right for one model."""

import math
import string


def _byte_classes() -> bytes:
    members = {"a": string.ascii_lowercase, "A": string.ascii_uppercase, "0": string.digits}
    members |= {" ": " ", ".": string.punctuation + "\n"}
    classes = {ord(char): ord(name) for name, chars in members.items() for char in chars}
    return bytes(classes.get(byte, ord("u")) for byte in range(256))


_CLASSES = _byte_classes()
# Tokens for each byte of a class, and for each place where one class follows another.
_WEIGHTS = {
    b"a": 0.12,
    b"A": 0.4,
    b"0": 0.4,
    b".": 0.55,
    b"u": 0.55,
    b" ": 0.5,
    b" 0": 1.0,
    b".a": 0.4,
    b".0": 0.9,
    b"aA": 0.7,
    b"a0": 1.0,
    b"A0": 1.0,
    b"0a": 0.8,
    b"0A": 0.6,
    b"aaaaaaaaaaaa": 3.0,
}


def count_tokens(text: str) -> int:
    """Errs on the high side, also for digits, hashes and scripts other than Latin."""
    classes = text.encode(errors="replace").translate(_CLASSES)
    return math.ceil(sum(classes.count(run) * weight for run, weight in _WEIGHTS.items()))
