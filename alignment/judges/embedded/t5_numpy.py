"""T5 in NumPy, as far as the first word of its answer (Raffel et al., 2020, section 2.1).

PyPI's PyTorch brings several GB of CUDA libraries on Linux, and one step of decoding needs little of it.
"""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax

from alignment.errors import SamepageError

Floats = NDArray[np.floating[Any]]

_USE_TORCH = "Install Samepage's extra `torch` to run this model."


class NumpyT5:
    """The network in float32, from `config.json` and `model.safetensors`."""

    def __init__(self, folder: Path) -> None:
        from safetensors import safe_open

        self._config = json.loads((folder / "config.json").read_bytes())
        self._activation = self._config.get("feed_forward_proj", "relu")
        if self._activation not in ("relu", "gated-gelu"):
            raise SamepageError(f"Its activation is {self._activation}. {_USE_TORCH}")
        with safe_open(folder / "model.safetensors", "np") as file:
            names = file.keys()
            if any(file.get_slice(name).get_dtype() not in ("F32", "F16") for name in names):
                raise SamepageError(f"NumPy reads only weights in float32 or float16. {_USE_TORCH}")
            self._weights: dict[str, Floats] = {
                name.removesuffix(".weight"): file.get_tensor(name).astype(np.float32, copy=False)
                for name in names
            }

    def word_weights(self, tokens: Sequence[int]) -> Floats:
        rows = self._weights.get("lm_head", self._weights["shared"])[list(tokens)].astype(float)
        return rows * rows.shape[1] ** -0.5 if self._config.get("tie_word_embeddings", True) else rows

    def state(self, prompt: NDArray[np.int32]) -> Floats:
        read = self._encode(prompt)
        return np.stack([self._decode(read)[0], read.mean(0)])

    def _encode(self, prompt: NDArray[np.int32]) -> Floats:
        x, bias = self._weights["shared"][prompt], self._position_bias(len(prompt))
        for block in range(self._config["num_layers"]):
            layer = f"encoder.block.{block}.layer"
            normed, attention = self._norm(x, f"{layer}.0.layer_norm"), f"{layer}.0.SelfAttention"
            q, k, v = (self._heads(self._linear(normed, f"{attention}.{part}")) for part in "qkv")
            mixed = softmax(q @ k.mT + bias, axis=-1) @ v  # T5 does not scale the scores.
            x = x + self._linear(mixed.swapaxes(0, 1).reshape(len(x), -1), f"{attention}.o")
            x = x + self._feed_forward(x, f"{layer}.1")
        return self._norm(x, "encoder.final_layer_norm")

    def _decode(self, read: Floats) -> Floats:
        x = self._weights["shared"][[self._config["decoder_start_token_id"]]]
        for block in range(self._config.get("num_decoder_layers") or self._config["num_layers"]):
            layer = f"decoder.block.{block}.layer"
            # The one token can attend only to itself.
            value = self._linear(self._norm(x, f"{layer}.0.layer_norm"), f"{layer}.0.SelfAttention.v")
            x = x + self._linear(value, f"{layer}.0.SelfAttention.o")
            attention = f"{layer}.1.EncDecAttention"
            q = self._heads(self._linear(self._norm(x, f"{layer}.1.layer_norm"), f"{attention}.q"))
            # With one query, it is cheaper to project it than to project every token of the prompt.
            k, v = (self._weights[f"{attention}.{part}"].reshape(len(q), -1, x.shape[1]) for part in "kv")
            mixed = softmax((q @ k)[:, 0] @ read.T, axis=-1) @ read
            x = x + self._linear((mixed[:, None] @ v.mT).reshape(1, -1), f"{attention}.o")
            x = x + self._feed_forward(x, f"{layer}.2")
        return self._norm(x, "decoder.final_layer_norm")

    def _position_bias(self, length: int) -> Floats:
        """Each direction has half of the buckets: one for each near distance, then logarithmically wider."""
        table = self._weights["encoder.block.0.layer.0.SelfAttention.relative_attention_bias"]
        half, exact = len(table) // 2, len(table) // 4
        farthest = self._config.get("relative_attention_max_distance", 128)
        offset = np.arange(length) - np.arange(length)[:, None]
        distance = np.abs(offset)
        edges = exact * (farthest / exact) ** (np.arange(1, half - exact) / (half - exact))
        far = exact + np.searchsorted(edges.round(6), distance, side="right")
        bias: Floats = table.T[:, np.where(distance < exact, distance, far) + half * (offset > 0)]
        return np.ascontiguousarray(bias)

    def _feed_forward(self, x: Floats, layer: str) -> Floats:
        x, dense = self._norm(x, f"{layer}.layer_norm"), f"{layer}.DenseReluDense"
        if self._activation == "relu":
            return self._linear(np.maximum(self._linear(x, f"{dense}.wi"), 0), f"{dense}.wo")
        gate = self._linear(x, f"{dense}.wi_0")
        gate *= 0.5 + 0.5 * np.tanh((2 / np.pi) ** 0.5 * gate * (1 + 0.044715 * gate * gate))
        return self._linear(gate * self._linear(x, f"{dense}.wi_1"), f"{dense}.wo")

    def _norm(self, x: Floats, name: str) -> Floats:
        epsilon = self._config.get("layer_norm_epsilon", 1e-6)
        normed: Floats = x / np.sqrt((x * x).mean(-1, keepdims=True) + epsilon) * self._weights[name]
        return normed

    def _linear(self, x: Floats, name: str) -> Floats:
        return x @ self._weights[name].T

    def _heads(self, x: Floats) -> Floats:
        return x.reshape(len(x), self._config["num_heads"], -1).swapaxes(0, 1)
