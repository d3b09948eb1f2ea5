import numpy as np
import pytest
import torch
from sklearn.ensemble import RandomForestClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC

from mejaj.core.errors import ModelError
from mejaj.core.task import Task
from mejaj.zoo import SVM
from mejaj.zoo.networks.classical import Examples, ForestNetwork, KNNNetwork, NaiveBayesNetwork, SVMNetwork


def examples(classes, count=90, seed=0):
    random = np.random.default_rng(seed)
    labels = random.permutation(np.arange(count) % classes)
    values = (random.normal(size=(count, 6)) + np.eye(6)[labels]).astype(np.float32).astype(float)
    return Examples(values, labels, np.arange(count), np.ones(classes))


def probabilities(network, values):
    return network(torch.from_numpy(values)[..., None], torch.ones(len(values), dtype=torch.int64)).softmax(1).numpy()


def fitted(kind, data):
    torch.manual_seed(0)
    (network := kind(6, len(data.class_weights))).fit(data)
    (loaded := kind(6, len(data.class_weights))).load_state_dict(network.state_dict())
    return loaded


@pytest.mark.parametrize("classes", [2, 3, 5])
def test_the_tensors_give_scikit_learns_answers(classes):
    data, new = examples(classes), examples(classes, seed=1).values
    seed = int(torch.randint(2**31, (), generator=torch.manual_seed(0)))
    peers = {
        KNNNetwork: KNeighborsClassifier(8).fit(data.values, data.classes),
        NaiveBayesNetwork: GaussianNB().fit(data.values, data.classes),
        ForestNetwork: RandomForestClassifier(35, min_samples_split=15, max_features=6, random_state=seed).fit(
            data.values, data.classes, data.weights
        ),
    }
    for kind, peer in peers.items():
        np.testing.assert_allclose(probabilities(fitted(kind, data), new), peer.predict_proba(new), atol=1e-5)
    machine = SVC(C=250, gamma=0.14, break_ties=True).fit(data.values, data.classes)
    assert probabilities(fitted(SVMNetwork, data), new).argmax(1).tolist() == machine.predict(new).tolist()


def test_an_svm_that_only_recognises_songs_is_not_confident():
    songs, random = np.repeat(np.arange(45), 4), np.random.default_rng(0)
    values = random.normal(size=(45, 6))[songs] + 0.01 * random.normal(size=(180, 6))
    network = fitted(SVMNetwork, Examples(values, songs % 3, songs, np.ones(3)))
    assert probabilities(network, random.normal(size=(50, 6))).max() < 0.6


def test_a_song_scores_the_mean_of_its_segments_whatever_the_padding():
    network, new = fitted(SVMNetwork, examples(3)), examples(3, 5, seed=1).values
    together = network(torch.from_numpy(new.T)[None], torch.tensor([3])).softmax(1)
    np.testing.assert_allclose(together[0], probabilities(network, new[:3]).mean(0), atol=1e-6)


@pytest.mark.parametrize(
    ("kind", "name", "damage"),
    [
        (SVMNetwork, "vectors", lambda tensor: tensor[1:]),
        (ForestNetwork, "nodes", lambda tensor: tensor + 1000),
        (ForestNetwork, "nodes", torch.zeros_like),
    ],
)
def test_tensors_that_do_not_fit_each_other_are_refused(kind, name, damage):
    state = fitted(kind, examples(3)).state_dict()
    with pytest.raises(ModelError, match="do not fit each other"):
        kind(6, 3).load_state_dict(state | {name: damage(state[name])})


def test_numeric_targets_are_refused():
    with pytest.raises(ModelError, match="learns classes"):
        SVM(Task(kind="regression", labels=("pam",)))
