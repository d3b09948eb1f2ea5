"""Frozen pretrained weights: loading them, checking them, and running them in int8 or float16."""

import hashlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from mejaj.core.errors import FeaturizerError
from mejaj.featurizers.ops.tracing import on_host

HAS_INT8 = torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512")
HALF_DEVICES = ("cuda",)
"""Where a frozen speech encoder multiplies in float16, as it does in int8 on an x86 CPU."""


def arithmetic(device: torch.device) -> list[str]:
    """What decides how a device rounds a featurizer's output, for the key of a cache."""
    if device.type in HALF_DEVICES:
        return [device.type, "float16", torch.backends.cuda.matmul.fp32_precision]
    return [device.type, "int8" if HAS_INT8 and device.type == "cpu" else "float32"]


def digest_of(tensors: Mapping[str, Tensor]) -> str:
    """The SHA-256 of tensors' values, in the order of their names."""
    digest = hashlib.sha256()
    for name in sorted(tensors):
        digest.update(tensors[name].detach().cpu().contiguous().flatten().view(torch.uint8).numpy().data)
    return digest.hexdigest()


def checked_digest(network: nn.Module, expected: str | None, checkpoint: str) -> str:
    """The digest of pretrained weights, which must be the expected one if there is one."""
    digest = digest_of(network.state_dict())
    if expected not in (None, digest):
        raise FeaturizerError(
            f"The weights of '{checkpoint}' are not those that this model was made with: their digest differs. "
            "Restore that checkpoint, or train again with featurizer.digest=null."
        )
    return digest


@contextmanager
def quiet_transformers() -> Iterator[None]:
    """Without transformers' progress bars and its lists of the heads that an encoder leaves unused."""
    from transformers.utils import logging

    level, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(level)
        if bars:
            logging.enable_progress_bar()


def from_pretrained(kind: Any, folder: Path, **options: Any) -> Any:
    """A transformers model in float32, never from a pickle, and without kernels fetched from the Hub."""
    with quiet_transformers():
        return kind.from_pretrained(folder, use_safetensors=True, use_kernels=False, dtype=torch.float32, **options)


def freeze(modules: Iterable[nn.Module]) -> None:
    """Turn modules' own tensors into unsaved buffers, so that neither optimisers nor checkpoints take them."""
    for module in modules:
        for name, tensor in [*module.named_parameters(recurse=False), *module.named_buffers(recurse=False)]:
            delattr(module, name)
            module.register_buffer(name, tensor.detach(), persistent=False)


def use_int8(network: nn.Module) -> None:
    """Replace every `nn.Linear` below a module by an `Int8Linear`."""
    for name, child in network.named_children():
        if isinstance(child, nn.Linear):
            setattr(network, name, Int8Linear(child))
        else:
            use_int8(child)


def rounded_rows(weight: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """A weight as integers of 7 bits, with each row's scale and its sum after rounding."""
    scale = weight.abs().amax(1).clamp(min=1e-12) / 63
    rounded = (weight / scale[:, None]).round_()
    return rounded.to(torch.int8), scale, rounded.sum(1) * scale


class Int8Linear(nn.Module):
    """A frozen linear layer that multiplies in integers on an x86 CPU, unless gradients or a graph need float32.

    Each frame gets its own range, so a loud frame costs the others no precision. Weights take 7 bits, because
    processors without VNNI add pairs of products in 16 bits and 8-bit weights would overflow there.
    """

    weight: Tensor
    bias: Tensor

    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        bias = linear.weight.new_zeros(len(linear.weight)) if linear.bias is None else linear.bias
        self.register_buffer("weight", linear.weight.detach(), persistent=False)
        self.register_buffer("bias", bias.detach(), persistent=False)
        self._packed: tuple[Tensor, Tensor, Tensor, Tensor] | None = None

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_packed": None}  # oneDNN's layout can be neither copied nor pickled.

    def _pack(self) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        if self._packed is None:
            codes, scale, sums = rounded_rows(self.weight)
            packed = torch.ops.onednn.qlinear_prepack(codes, None)
            self._packed = packed, scale, torch.zeros(len(scale), dtype=torch.int64), sums
        return self._packed

    def forward(self, inputs: Tensor) -> Tensor:
        if not (HAS_INT8 and on_host(inputs) and inputs.dtype == torch.float32) or inputs.requires_grad:
            return nn.functional.linear(inputs, self.weight, self.bias)
        packed, scale, zeros, sums = self._pack()
        low = inputs.amin(-1, keepdim=True)
        step = (inputs.amax(-1, keepdim=True) - low).clamp_(min=1e-12).div_(255)
        # Truncation rounds to the nearest step, since half a step is added first.
        codes = (inputs - torch.add(low, step, alpha=-0.5)).div_(step).to(torch.int16).to(torch.uint8)
        products = torch.ops.onednn.qlinear_pointwise(
            codes, 1.0, 0, packed, scale, zeros, None, 1.0, 0, torch.float32, "none", [], ""
        )
        return torch.addcmul(self.bias, products, step, out=products).addcmul_(low, sums)
