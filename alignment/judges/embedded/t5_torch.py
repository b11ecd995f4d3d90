"""T5 on PyTorch, as far as the first word of its answer. It is used where PyTorch is installed."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from alignment.judges.embedded.t5_numpy import Floats


class TorchT5:
    def __init__(self, folder: Path) -> None:
        import torch
        from transformers import T5ForConditionalGeneration
        from transformers.utils import logging

        logging.set_verbosity_error()
        logging.disable_progress_bar()
        # Three times as fast where the processor has instructions for it, and far slower where it has not.
        dtype = torch.bfloat16 if torch.cpu._is_avx512_bf16_supported() else torch.float32
        self.network = T5ForConditionalGeneration.from_pretrained(
            folder, use_safetensors=True, local_files_only=True, dtype=dtype
        ).eval()

    def word_weights(self, tokens: Sequence[int]) -> Floats:
        config = self.network.config
        rows: Floats = self.network.lm_head.weight.detach()[list(tokens)].double().numpy()
        return rows * config.d_model**-0.5 if config.scale_decoder_outputs else rows

    def state(self, prompt: NDArray[np.int32]) -> Floats:
        import torch

        network = self.network
        start = torch.tensor([[network.config.decoder_start_token_id]])
        with torch.inference_mode():
            read = network.encoder(input_ids=torch.tensor(prompt[None])).last_hidden_state
            decoded = network.decoder(input_ids=start, encoder_hidden_states=read, use_cache=False)
        state: Floats = torch.stack(
            [decoded.last_hidden_state[0, 0].float(), read[0].float().mean(0)]
        ).numpy()
        return state
