"""A fitted head: a linear map from the model's output to the scale, stored in the judge's parameters."""

import base64
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import expit, softmax

from alignment.domain.scale import Kind, Scale
from alignment.errors import SamepageError
from alignment.judges.definition import Definition
from alignment.judges.embedded.model import Floats

KEY = "head"

# A format fixes the prompt and the features too: a head means nothing on any others.
FORMAT = 1
WEIGHT_TYPE = "<f2"


@dataclass(frozen=True, eq=False)
class Head:
    """A linear map that scores each value of the scale, or on grades gives one place on the scale.

    `softness` turns scores into probabilities and never changes a verdict. `labels` counts what taught it.
    """

    weights: Floats
    bias: Floats
    softness: float
    labels: int

    def scores(self, features: Floats) -> Floats:
        if features.shape[-1] != self.weights.shape[1]:
            raise SamepageError("This judge's head does not fit its model. Align the judge again.")
        scores: Floats = features @ self.weights.T + self.bias
        return scores

    def probabilities(self, features: Floats, scale: Scale) -> Floats:
        return as_probabilities(self.scores(features), self.softness, scale)


def as_probabilities(scores: Floats, softness: float, scale: Scale) -> Floats:
    if scale.kind is Kind.GRADES:
        edges = np.arange(len(scale.values) - 1) + 0.5
        probabilities: Floats = np.diff(expit((edges - scores) / softness), prepend=0, append=1)
    else:
        probabilities = softmax(scores / softness, axis=-1)
    return probabilities


def with_head(definition: Definition, scale: Scale, head: Head) -> Definition:
    stored = {
        "format": FORMAT,
        "model": definition.model,
        "kind": scale.kind.value,
        "values": list(scale.values),
        "labels": head.labels,
        "softness": head.softness,
        "bias": head.bias.tolist(),
        "weights": base64.b64encode(head.weights.astype(WEIGHT_TYPE).tobytes()).decode(),
    }
    return replace(definition, inference_params={**definition.inference_params, KEY: stored})


def head_of(definition: Definition, scale: Scale) -> Head | None:
    stored = definition.inference_params.get(KEY)
    if stored is None:
        return None
    if not isinstance(stored, Mapping) or stored.get("format") != FORMAT:
        raise SamepageError(
            f"The judge {definition.name!r} has a head that this release cannot read. Upgrade Samepage."
        )
    try:
        return _read(stored, definition, scale)
    except (KeyError, TypeError, ValueError) as error:
        raise SamepageError(
            f"The fitted head of the judge {definition.name!r} is damaged: {error}"
        ) from error


def _read(stored: Mapping[str, Any], definition: Definition, scale: Scale) -> Head:
    values = [scale.read(value) for value in stored["values"]]
    ordered = scale.kind is Kind.GRADES
    same_scale = tuple(values) == scale.values if ordered else Counter(values) == Counter(scale.values)
    if not same_scale or ordered != (stored["kind"] == Kind.GRADES) or stored["model"] != definition.model:
        raise SamepageError(
            f"The head of the judge {definition.name!r} was fitted for another model or scale. "
            "Go back to a version without it, and align again."
        )
    rows = 1 if ordered else len(values)
    weights = np.frombuffer(base64.b64decode(stored["weights"]), WEIGHT_TYPE).reshape(rows, -1).astype(float)
    bias = np.array(stored["bias"], dtype=float).reshape(rows)
    if not ordered:
        # Which of "yes" and "no" passes may have been changed since, and that reorders the scale.
        order = [values.index(value) for value in scale.values]
        weights, bias = weights[order], bias[order]
        weights[:, :rows] = weights[:, order]
    return Head(weights, bias, float(stored["softness"]), int(stored["labels"]))
