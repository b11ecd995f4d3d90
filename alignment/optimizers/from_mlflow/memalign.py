"""`memalign`, frozen: MLflow's distilled guidelines, and the examples that it would retrieve most often.

MLflow's own aligned judge looks up examples for each verdict, from labels as they then stand.
"""

import json
from collections.abc import Sequence
from functools import partial
from typing import Any

import litellm
import numpy as np
from sklearn.neighbors import NearestNeighbors

from alignment.errors import SamepageError
from alignment.judges.definition import Definition
from alignment.judges.model_requests import EmbeddingRequest
from alignment.judges.models import describe_model
from alignment.mlflow_internals.optimizers import distilled, extract_json_object
from alignment.optimizers.case_text import WHOLE_CHARS, as_shown
from alignment.optimizers.from_mlflow.relay import Reflection, Relay, as_dspy
from alignment.optimizers.interface import AskModel, Guideline, Lesson, TeachExample
from alignment.optimizers.learned_text import with_learned
from alignment.stats.wording import counted

RETRIEVED = 5  # MemAlign's default.
_TEXTS_A_CALL = 100

litellm.suppress_debug_info = True  # It would print to stdout, where `--json` does.


def learn_memalign(
    original: Definition,
    examples: Sequence[TeachExample],
    ask: AskModel,
    writer: Definition,
    embedder: Definition,
) -> Lesson:
    vectors = embed(original, examples, ask, embedder)
    guidelines = distil(original, examples, ask, writer)
    labels = counted(len(examples), "teach label")
    if not guidelines:
        return Lesson(original, f"MemAlign distilled no guideline from {labels}.")
    nearest = NearestNeighbors(n_neighbors=min(RETRIEVED, len(examples) - 1), metric="cosine").fit(vectors)
    times_retrieved = np.bincount(nearest.kneighbors(return_distance=False).ravel())
    commonest = np.argsort(-times_retrieved, kind="stable")[:RETRIEVED]
    shown = tuple(as_shown(examples[place], original.reads, WHOLE_CHARS) for place in commonest)
    summary = (
        f"MemAlign distilled {counted(len(guidelines), 'guideline')} from {labels}. The judge is frozen with "
        f"the {len(shown)} examples that it retrieves most often, and was measured so."
    )
    return Lesson(with_learned(original, guidelines, shown), summary, guidelines, shown)


def embed(
    original: Definition, examples: Sequence[TeachExample], ask: AskModel, embedder: Definition
) -> list[Any]:
    """Return a vector for each example, of what MemAlign retrieves by: the inputs, or else the outputs."""
    records = [as_dspy(example, original.reads) for example in examples]
    texts = [record["inputs"] or record["outputs"] or "(empty)" for record in records]
    batches = [EmbeddingRequest(texts[at : at + _TEXTS_A_CALL]) for at in range(0, len(texts), _TEXTS_A_CALL)]
    answers = ask(embedder, None, batches, "Embedding the teach traces")
    if failed := next((answer for answer in answers if answer.error), None):
        raise SamepageError(f"The embedding model {describe_model(embedder)} failed. {failed.error}")
    return [vector for answer in answers for vector in answer.value]


def distil(
    original: Definition, examples: Sequence[TeachExample], ask: AskModel, writer: Definition
) -> tuple[Guideline, ...]:
    """Distil guidelines from all the labels afresh, so that they replace earlier ones."""
    relay = Relay("MemAlign is distilling guidelines", ask)
    reflection = Reflection(relay, writer, _holds_guidelines)
    records = [as_dspy(example, original.reads) for example in examples]

    work = partial(distilled, records, with_learned(original, (), ()).instructions, reflection)
    return tuple(
        Guideline(found.guideline_text, tuple(map(str, found.source_trace_ids or ())))
        for found in relay.run(work)
    )


def _holds_guidelines(reply: str) -> bool:
    try:
        return all(item["guideline_text"] for item in json.loads(extract_json_object(reply))["guidelines"])
    except (ValueError, KeyError, TypeError):
        return False
