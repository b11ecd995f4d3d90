"""The searches and prompts inside MLflow's optimizers, on a language model that we give. They need DSPy."""

from collections.abc import Sequence
from contextvars import ContextVar
from typing import Any

from alignment.mlflow_internals.versions import relied_on

with relied_on():
    from mlflow.genai.judges.optimizers.dspy_utils import agreement_metric
    from mlflow.genai.judges.optimizers.memalign import utils
    from mlflow.genai.judges.optimizers.memalign.utils import _extract_json_object as extract_json_object
    from mlflow.genai.judges.optimizers.memalign.utils import construct_dspy_lm, distill_guidelines

_language_model: ContextVar[Any] = ContextVar("language_model", default=None)
setattr(utils, "construct_dspy_lm", lambda model: _language_model.get() or construct_dspy_lm(model))  # noqa: B010


def distilled(records: Sequence[Any], instructions: str, language_model: Any) -> list[Any]:
    """Give MemAlign's guidelines, each with `guideline_text` and `source_trace_ids`."""
    token = _language_model.set(language_model)
    try:
        # Given the real name, LiteLLM might download a tokenizer or ask a provider about the model.
        return distill_guidelines(list(records), instructions, "samepage:/x", [])
    finally:
        _language_model.reset(token)


def search(optimizer: Any, program: Any, records: Sequence[Any]) -> Any:
    """Run SIMBA's or GEPA's search on a DSPy program, with the language model of DSPy's context."""
    with relied_on():
        optimize = optimizer._dspy_optimize
    return optimize(program, records, agreement_metric)


def name_trace(record: Any, trace_id: str) -> None:
    """Say which trace a DSPy example is of, so that a guideline can name its sources."""
    record._trace_id = trace_id
