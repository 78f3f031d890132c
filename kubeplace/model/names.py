"""Names that Kubernetes would draw at random, made repeatable."""

import hashlib
import json

_ALPHABET = "bcdfghjklmnpqrstvwxz2456789"  # Kubernetes' own, which cannot spell words
_ENCODER = json.JSONEncoder(sort_keys=True)


def suffix(*seeds: object, length: int = 5) -> str:
    """Letters that look random and depend only on `seeds`."""
    digest = hashlib.sha256(_ENCODER.encode(seeds).encode()).digest()
    return "".join([_ALPHABET[byte % len(_ALPHABET)] for byte in digest[:length]])
