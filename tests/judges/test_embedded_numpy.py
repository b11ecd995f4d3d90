"""Without PyTorch, the embedded model computes what Transformers does."""

import importlib.util

import numpy as np
import pytest

from alignment.errors import SamepageError
from alignment.judges.embedded.download import ensure_model
from alignment.judges.embedded.model import Model
from alignment.judges.embedded.t5_numpy import NumpyT5
from alignment.progress import silent

pytestmark = pytest.mark.slow

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")


def assert_equal_to_transformers(model, folder, prompt):
    network = transformers.T5ForConditionalGeneration.from_pretrained(folder, dtype=torch.float32).eval()
    with torch.inference_mode():
        whole = network(input_ids=torch.tensor([prompt]), decoder_input_ids=torch.tensor([[0]]))
    decoded, read = model.state(np.array(prompt, dtype=np.int32))
    assert decoded.dtype == read.dtype == np.float32
    assert read == pytest.approx(whole.encoder_last_hidden_state[0].mean(0).numpy(), abs=1e-4)
    assert model.word_weights(range(500)) @ decoded == pytest.approx(
        whole.logits[0, 0, :500].numpy(), abs=1e-3
    )


def test_flan_t5_on_a_prompt_that_reaches_every_distance(monkeypatch):
    folder = ensure_model("local:/google/flan-t5-small", silent)
    with monkeypatch.context() as patch:
        patch.setattr(importlib.util, "find_spec", lambda name: None)
        model = Model(folder)
    assert isinstance(model._t5, NumpyT5)
    text = " ".join(f"Review {n}: a fine film." for n in range(25))
    assert_equal_to_transformers(model, folder, model.tokenizer.encode(text).ids)


def test_the_first_t5_and_weights_that_numpy_cannot_read(tmp_path):
    torch.manual_seed(0)
    sizes = {"d_model": 16, "d_kv": 4, "d_ff": 32, "num_layers": 2, "num_heads": 3}
    network = transformers.T5ForConditionalGeneration(
        transformers.T5Config(vocab_size=500, decoder_start_token_id=0, **sizes)
    )
    network.save_pretrained(tmp_path)
    assert_equal_to_transformers(NumpyT5(tmp_path), tmp_path, list(range(200)))
    network.bfloat16().save_pretrained(tmp_path / "half")
    with pytest.raises(SamepageError, match="extra `torch`"):
        NumpyT5(tmp_path / "half")
