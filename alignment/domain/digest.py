"""Stable digests. Sides, ids and stored verdicts depend on them, so the recipe must never change."""

import hashlib
import json


def digest(*parts: object) -> str:
    """32 hex digits that depend on the content of JSON-like values, not on the order of their keys."""
    text = json.dumps(parts, sort_keys=True, default=str, separators=(",", ":"))
    return hashlib.sha256(text.encode()).hexdigest()[:32]
