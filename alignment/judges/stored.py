"""Loading a judge from MLflow's stored form without running anyone's code.

`Scorer.model_validate` executes an `@scorer`'s source, also inside an ensemble or under MemAlign, and imports
a third-party scorer's library. Whatever was read from a store is loaded through here instead.
"""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, cast

from alignment.errors import SamepageError
from alignment.judges.builtins import BUILTINS

if TYPE_CHECKING:
    from mlflow.genai.judges import Judge


class NotAJudge(SamepageError):
    """A stored scorer is of another kind, such as code."""


def load_judge(stored: Mapping[str, Any]) -> "Judge":
    """Build the judge that `Scorer.model_dump()` stored. Any other scorer raises `NotAJudge`."""
    from mlflow.genai.scorers import Scorer

    if kind := _other_kind(stored):
        raise NotAJudge(f"It is {kind}, not an LLM judge.")
    judge = Scorer.model_validate(dict(stored))
    # A MemAlign judge that was registered under a new name loads with its old one.
    judge.name = stored["name"]
    return cast("Judge", judge)


def _other_kind(stored: Mapping[str, Any]) -> str | None:
    if stored.get("call_source"):
        return "a code scorer"
    if library := stored.get("third_party_scorer_data"):
        return f"a scorer of another library ({library.get('module')})"
    if stored.get("ensemble_scorer_data"):
        return "an ensemble of scorers"
    if builtin := stored.get("builtin_scorer_class"):
        return None if builtin in BUILTINS else f"MLflow's {builtin} scorer"
    if memory := stored.get("memory_augmented_judge_data"):
        return _other_kind(memory["base_judge"])
    return None if stored.get("instructions_judge_pydantic_data") else "a scorer of an unknown kind"
