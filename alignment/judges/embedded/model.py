"""A T5 model, loaded once, that reads prompts and stops just before its first word."""

import importlib.util
import threading
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

import numpy as np

from alignment.errors import SamepageError
from alignment.judges.embedded.download import ensure_model
from alignment.judges.embedded.t5_numpy import Floats as Floats
from alignment.judges.embedded.t5_numpy import NumpyT5
from alignment.judges.embedded.t5_torch import TorchT5
from alignment.progress import Progress

Tokens = Sequence[int]

CACHED_STATES = 10_000  # About 70 MB for flan-t5-base.

_loading = threading.Lock()
_loaded: dict[str, "Model"] = {}


def load_model(model_uri: str, progress: Progress) -> "Model":
    if model_uri not in _loaded:
        folder = ensure_model(model_uri, progress)
        progress("Loading the embedded model", 0, 0)
        with _loading:
            if model_uri not in _loaded:
                _loaded[model_uri] = Model(folder)
    return _loaded[model_uri]


class Model:
    """A loaded T5 model, which gives a prompt's state.

    The state has two rows: the decoder's last hidden state, from which the first word of the answer is
    chosen, and the mean of the encoder's over the prompt.
    """

    def __init__(self, folder: Path) -> None:
        from safetensors import SafetensorError
        from tokenizers import Tokenizer

        has_torch = all(importlib.util.find_spec(package) for package in ("torch", "transformers"))
        try:
            self._t5 = TorchT5(folder) if has_torch else NumpyT5(folder)
        except (OSError, SafetensorError) as error:
            raise SamepageError(
                f"Could not load the model: {error}. Delete {folder.parents[1]} to download it again."
            ) from error
        self.tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        self.tokenizer.no_truncation()
        self.tokenizer.no_padding()
        self._remembered = lru_cache(CACHED_STATES)(self._run)
        self._running = threading.Lock()

    def word_weights(self, tokens: Tokens) -> Floats:
        """Return a row for each token. Its product with the decoder's state is that token's logit."""
        return self._t5.word_weights(tokens)

    def state(self, prompt: Tokens) -> Floats:
        """Return the prompt's state.

        Prompts run one at a time: in a batch, rounding would make a verdict depend on its neighbours.
        """
        return self._remembered(np.array(prompt, dtype=np.int32).tobytes())

    def _run(self, prompt: bytes) -> Floats:
        with self._running:
            return self._t5.state(np.frombuffer(prompt, dtype=np.int32))
