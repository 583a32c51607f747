"""One GPU. Search stays on the host, and waits for the device once a step."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn

from cubemt.backends.base import Backend, Builder, StepFunction
from cubemt.backends.cuda.graphs import GraphedStep
from cubemt.backends.threads import torch_threads
from cubemt.errors import first_line
from cubemt.models import Seq2Seq
from cubemt.models.recurrent import GRUGates
from cubemt.models.relation import RelationLayer
from cubemt.models.replacing import Replacements

_BATCH_SHARE = 1 / 6  # of the GPU's memory; caches double as they grow


class FusedGRUGates(nn.Module):
    """The operator that `nn.GRUCell` uses."""

    def __init__(self, original: GRUGates) -> None:
        super().__init__()

    def forward(self, inputs: Tensor, recurrent: Tensor, state: Tensor) -> Tensor:
        return torch.ops.aten._thnn_fused_gru_cell(inputs, recurrent, state.to(inputs.dtype))[0]


def _with_larger_chunks(layer: RelationLayer) -> RelationLayer:
    layer.chunk_scale = 2 * CUDABackend.chunk_scale
    return layer


# These need no Triton, and can be trained.
FLOAT_REPLACEMENTS: Replacements = {GRUGates: FusedGRUGates, RelationLayer: _with_larger_chunks}


class CUDABackend(Backend):
    chunk_scale = 32
    min_cache_rows = 8192  # growing means capturing the step's graphs again
    prefers_full_batches = True
    _has_triton = False

    def _triton_replacements(self) -> Replacements:
        """Triton comes with PyTorch on Linux, and needs a C compiler to run."""
        try:
            from cubemt.backends.cuda import modules

            modules.check(self.device)
        except Exception as error:  # a missing module, compiler or header
            warnings.warn(f"the GPU is slower without Triton: {first_line(error)}", stacklevel=5)
            return {}
        return modules.REPLACEMENTS

    def load(self, build: Builder) -> Seq2Seq:
        fused = self._triton_replacements()
        self._has_triton = bool(fused)
        model = build({**FLOAT_REPLACEMENTS, **fused}).to(self.device, self.dtype)
        for module in model.modules():
            if isinstance(module, nn.GRU):
                module.float()  # PyTorch does not pack bfloat16 weights for cuDNN
        return model

    @contextmanager
    def working(self, threads: int) -> Iterator[None]:
        with torch_threads(1), torch.cuda.device(self.device):
            yield

    def batch_budget(self, model: Seq2Seq) -> int:
        row = model.new_self_cache(1, model.source_embedding.weight)
        scratch_bytes = model.config.target_vocab_size // 8 + 8 * model.config.width
        memory = torch.cuda.get_device_properties(self.device).total_memory
        return int(memory * _BATCH_SHARE) // (sum(state.nbytes for state in row) + scratch_bytes)

    def step_function(self, model: Seq2Seq) -> StepFunction:
        return GraphedStep(model) if self._has_triton else model.step

    def to_host(self, *tensors: Tensor) -> tuple[Tensor, ...]:
        copies = tuple(tensor.to("cpu", non_blocking=True) for tensor in tensors)
        torch.cuda.current_stream(self.device).synchronize()
        return copies
