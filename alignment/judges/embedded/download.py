"""The embedded model's files, from the Hugging Face cache or hub."""

import importlib.util
import io
import json
import threading
from pathlib import Path
from typing import Any

from alignment.errors import SamepageError
from alignment.progress import Progress

STAGE = "Downloading the embedded model"

# Data only: no pickled weights and no code.
_CONFIG, _TOKENIZER, _WEIGHTS = "config.json", "tokenizer.json", "model.safetensors"
_WAIT_SECONDS = 0.2

_starting = threading.Lock()
_downloads: dict[str, "_Download"] = {}


def require_local_extra() -> None:
    if not all(
        importlib.util.find_spec(package) for package in ("huggingface_hub", "safetensors", "tokenizers")
    ):
        raise SamepageError(
            "The embedded judge needs the extra `local`. Install it with: pip install 'samepage[local]'"
        )


def ensure_model(model_uri: str, progress: Progress) -> Path:
    """Return the folder that holds the model.

    It reports bytes while it downloads, and uses no network when cached.
    """
    require_local_extra()
    from huggingface_hub import try_to_load_from_cache
    from huggingface_hub.errors import HFValidationError

    name = model_uri.removeprefix("local:/")
    try:
        cached = [try_to_load_from_cache(name, file) for file in (_CONFIG, _TOKENIZER, _WEIGHTS)]
    except HFValidationError as error:
        raise SamepageError(
            f"{model_uri!r} is no Hugging Face model name; one is local:/google/flan-t5-base."
        ) from error
    if all(isinstance(path, str) for path in cached):
        _require_t5(name, Path(str(cached[0])))
        return Path(str(cached[0])).parent
    with _starting:
        if name not in _downloads or not _downloads[name].is_alive():
            _downloads[name] = _Download(name)
            _downloads[name].start()
        download = _downloads[name]
    while download.is_alive():
        progress(STAGE, download.done, download.total)
        download.join(_WAIT_SECONDS)
    if isinstance(download.outcome, SamepageError):
        raise download.outcome
    return download.outcome


class _Download(threading.Thread):
    """The hub's client reports from threads of its own and cannot be stopped, so jobs only watch it."""

    outcome: Path | SamepageError

    def __init__(self, name: str) -> None:
        super().__init__(name=name, daemon=True)
        self.done = self.total = 0

    def run(self) -> None:
        try:
            _require_t5(self.name, self._fetch(_CONFIG))
            self._fetch(_TOKENIZER)
            self.outcome = self._fetch(_WEIGHTS).parent
        except SamepageError as error:
            self.outcome = error
        except Exception as error:  # noqa: BLE001  The hub's, its HTTP library's or the disk's.
            self.outcome = SamepageError(
                f"Could not download the model {self.name}: {error.__cause__ or error}"
            )

    def _fetch(self, file: str) -> Path:
        from huggingface_hub import hf_hub_download
        from tqdm import tqdm

        download = self

        class Bytes(tqdm):  # type: ignore[type-arg]
            def __init__(self, **options: Any) -> None:
                options.update(file=io.StringIO(), disable=False)
                super().__init__(**options)

            def update(self, n: float | None = 1) -> None:
                self.n += n or 0
                if file == _WEIGHTS:  # There may be two bars: bytes received, and bytes written.
                    download.total = max(download.total, int(self.total or 0))
                    download.done = min(download.total, max(download.done, int(self.n)))

        return Path(hf_hub_download(self.name, file, tqdm_class=Bytes))


def _require_t5(name: str, config: Path) -> None:
    if json.loads(config.read_bytes()).get("model_type") != "t5":
        raise SamepageError(
            f"The embedded judge runs T5 models, such as google/flan-t5-base, and {name} is not one. "
            "Serve other models with Ollama or at an OpenAI-compatible address."
        )
