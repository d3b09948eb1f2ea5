"""Speaker adaptation: centring features on one speaker's own mean, from unlabelled clips."""

import copy
from collections.abc import Iterable

import torch

from mejaj.core.errors import DataError
from mejaj.datamodules.batches import Batch
from mejaj.datamodules.heard.record import joined
from mejaj.datamodules.listening.listener import Listener
from mejaj.datamodules.listening.pieces import as_batch
from mejaj.datamodules.listening.recordings import Input
from mejaj.featurizers.ops.devices import batch_seconds
from mejaj.featurizers.ops.framing import in_groups
from mejaj.featurizers.ops.masking import masked_mean
from mejaj.zoo.model import Model
from mejaj.zoo.predictor import Predictor

_PRIOR_CLIPS = 2
"""The training mean counts as this many of the speaker's clips, so that a few clips move a model only part way."""


@torch.no_grad()
def centred_on(model: Predictor, batches: Iterable[Batch]) -> Predictor:
    """A copy of a model whose scalers subtract the mean features of some batches. It shares the featurizers."""
    adapted = copy.deepcopy(model, {id(featurizer): featurizer for featurizer in model.featurizers()}).eval()
    totals = {part: part.scaler.mean * _PRIOR_CLIPS for part in adapted.modules() if isinstance(part, Model)}
    count = _PRIOR_CLIPS
    for batch in batches:
        batch = batch.to(model.device)
        count += len(batch)
        for part, total in totals.items():
            total += masked_mean(*part.features(batch)).sum(0)[:, 0]
    for part, total in totals.items():
        part.scaler.mean = total / count
    return adapted


def adapt(model: Predictor, inputs: Input | Iterable[Input]) -> Predictor:
    """A copy of a model for one speaker, from that speaker's unlabelled recordings.

    They should cover the labels about evenly: adapting takes the speaker's usual manner for the average of all labels.

    Args:
        model: A loaded model, which is not altered.
        inputs: The speaker's recordings, as `predict` takes them.

    Returns:
        The adapted copy.

    Raises:
        MejajError: A recording cannot be used.
    """

    from mejaj.datamodules.heard.inputs import Recorder  # Its scans are more than predicting needs to import.

    recorder = Recorder()

    def batches() -> Iterable[Batch]:
        pieces = recorder.passing(Listener(model.listening, model.featurizers()).pieces(inputs))
        for group in in_groups(pieces, lambda piece: piece.seconds, batch_seconds(model.device)):
            if errors := [piece.error for piece in group if piece.error]:
                raise DataError(errors[0])
            yield as_batch(group, model.featurizers(), model.device)

    adapted = centred_on(model, batches())
    adapted.heard = joined(model.heard, [recorder.hearing()])
    return adapted
