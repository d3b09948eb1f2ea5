import numpy as np
import pytest
import torch

from mejaj.core.components.specs import FeaturizerSpec
from mejaj.core.listening import Listening
from mejaj.core.recipes import checked
from mejaj.core.task import Task
from mejaj.zoo import Model
from mejaj.zoo.networks.classical import ClassicalNetwork, Examples
from mejaj.zoo.networks.linear import LinearHead

CLASSES = Task(kind="classes", labels=("angry", "happy", "sad"))


@pytest.fixture(scope="session")
def untrained(speech):
    """Makes a model with random weights and a fitted scaler, so that its scores depend on what it hears."""

    @torch.no_grad()
    def make(featurizer, network="linear", task=CLASSES):
        torch.manual_seed(0)
        featurizer = checked(FeaturizerSpec, featurizer).build() if isinstance(featurizer, dict) else featurizer
        listening = None if featurizer.reads_music else Listening(sound="speech", window=3)
        model, rate = Model(task, featurizer, network, listening).eval(), featurizer.sample_rate
        clips = [
            np.resize(speech(1, 100 + 20 * seed, seed, rate), round((featurizer.min_seconds + 1) * rate))
            for seed in range(6)
        ]
        clips = torch.tensor(np.array(clips)).float()
        rows = featurizer(clips + 0.002 * torch.randn_like(clips))[0].mT.flatten(0, 1)
        model.scaler.fit([rows])
        for head in (part for part in model.modules() if isinstance(part, LinearHead)):
            head.weight.normal_(0, head.weight.shape[1] ** 0.5)
        if isinstance(model.network, ClassicalNetwork):
            values = model.scaler(rows).double().repeat_interleave(8, 0)
            places = np.arange(len(values))
            model.network.fit(
                Examples((values + 0.3 * torch.randn_like(values)).numpy(), places // 8 % 3, places, np.ones(3))
            )
        return model

    return make
