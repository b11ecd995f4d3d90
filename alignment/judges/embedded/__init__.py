"""The judge that runs in this process, on a CPU, with no key or account."""

from alignment.judges.embedded.download import ensure_model
from alignment.judges.embedded.verdicts import answer_cases, check_judge

__all__ = ["answer_cases", "check_judge", "ensure_model"]
