"""Making the file: what is exported, what the file says of itself, and what is refused."""

import copy
import json
import math
from functools import partial
from importlib.metadata import version

import onnx_ir as ir
import torch
from torch import Tensor, nn

from mejaj.core.errors import ModelError, suggest
from mejaj.datamodules.batches import Batch
from mejaj.datamodules.features.inputs import input_key
from mejaj.datamodules.listening.listener import Listener
from mejaj.featurizers.ops.resampling import resample
from mejaj.featurizers.pretrained.encoder import SAMPLE_RATE, SpeechEncoder
from mejaj.featurizers.pretrained.frozen import Int8Linear, rounded_rows
from mejaj.featurizers.pretrained.text import TextEncoder
from mejaj.zoo.export.checking import check
from mejaj.zoo.export.graph import whole_graph
from mejaj.zoo.export.int8 import int8_substitutes
from mejaj.zoo.export.modules import converted
from mejaj.zoo.model import Model
from mejaj.zoo.predictor import Predictor

PRECISIONS = ("int8", "float32")

_LARGEST = 2**31 - 2**24  # Protocol Buffers end at 2 GiB, of which the nodes take a little.
_ABOUT = "Give `audio`, mono float32 at the metadata's sample_rate. `scores` follows its labels, or is NaN: no speech."
_CREDIT = "It finds speech with Silero VAD, copyright Silero Team, under the MIT licence."


def _parts(model: Predictor) -> str:
    """The names of its featurizers and networks."""
    pairs = [
        (own.featurizer, getattr(own.network, "module", own.network))
        for own in model.modules()
        if isinstance(own, Model)
    ]
    return " and ".join(dict.fromkeys(" with ".join(type(part).__name__ for part in pair) for pair in pairs))


def _prepared(model: Predictor, listener: Listener, precision: str) -> Predictor:
    """A copy on the CPU that holds no more than the file needs, and rounds its activations only if the file does."""
    shared = {id(tensor): tensor for tensor in (*model.parameters(), *model.buffers()) if tensor.is_cpu}
    model = copy.deepcopy(model, shared).cpu().eval()
    longest = max(listener.listening.window, 2 * listener.shortest) + 0.1
    for part in model.modules():
        if isinstance(part, SpeechEncoder):
            part.shorten_window(math.ceil(longest * SAMPLE_RATE))
        elif isinstance(part, Int8Linear) and precision == "float32":
            # The head learned from the rounded weights. The exact ones would change a few labels in a hundred.
            codes, scale, _ = rounded_rows(part.weight)
            part.weight = codes * scale[:, None]
            part.forward = partial(nn.functional.linear, weight=part.weight, bias=part.bias)  # type: ignore[method-assign]
    return model


def _graph(model: Predictor, listener: Listener, rate: int, precision: str) -> ir.Model:
    rates = {input_key(featurizer): featurizer.sample_rate for featurizer in model.featurizers()}

    def scores(samples: Tensor) -> Tensor:
        waveforms = {key: resample(samples, rate, own)[None] for key, own in rates.items()}
        return model.scores(Batch({key: (own, torch.full((1,), own.shape[1])) for key, own in waveforms.items()}))[0]

    example = round((listener.shortest + 1.2345) * rate)
    stretch = converted(scores, example, int8_substitutes(model) if precision == "int8" else {})
    return whole_graph(stretch, len(model.labels), listener, rate)


def onnx_content(model: Predictor, precision: str, license: str) -> bytes:
    """A model's ONNX file, once it has been checked. See `Predictor.export`."""
    if precision not in PRECISIONS:
        raise ModelError(f"There is no precision '{precision}'. {suggest(precision, PRECISIONS)}")
    if any(isinstance(featurizer, TextEncoder) for featurizer in model.featurizers()):
        raise ModelError(
            "The featurizer 'text' cannot be exported, since it needs a tokenizer and a transcriber. "
            "Use `mejaj serve` for this model, or train one that reads only audio."
        )
    listener, rate = Listener(model.listening, model.featurizers()), model.sample_rate
    model = _prepared(model, listener, precision)
    try:
        file = _graph(model, listener, rate, precision)
        if sum(value.const_value.nbytes for value in file.graph.initializers.values() if value.const_value) > _LARGEST:
            raise ModelError(f"in {precision} it is over the 2 GiB that an ONNX file can hold")
        file.producer_version, file.doc_string = version("mejaj"), _ABOUT if listener.music else f"{_ABOUT} {_CREDIT}"
        labels = json.dumps(model.labels, ensure_ascii=False)
        file.metadata_props.update(labels=labels, sample_rate=str(rate), task=model.task.kind, license=license)
        content = ir.to_proto(file).SerializeToString()
        check(content, model, listener.shortest, precision)
    except Exception as error:  # torch's exporter and ONNX Runtime raise errors of many unrelated classes.
        cause: BaseException = error
        while cause.__cause__:
            cause = cause.__cause__
        reason = str(cause).strip().partition("\n")[0].rstrip(".")[:300] or type(cause).__name__
        raise ModelError(f"{_parts(model)} cannot be exported: {reason}. Nothing was written.") from error
    return content
