"""The music paper's four classifiers. scikit-learn fits them, and their numbers are kept and applied as tensors.

So they are saved without pickle, run on any device, and predict without importing scikit-learn.
"""

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor

from mejaj.core.errors import ModelError
from mejaj.featurizers.ops.masking import masked_mean
from mejaj.featurizers.ops.resizing import take_saved_lengths
from mejaj.featurizers.ops.tracing import is_traced
from mejaj.zoo.networks.base import Network

_ROWS_AT_ONCE = 1024
_INNER_FOLDS = 3


@dataclass(frozen=True)
class Examples:
    """Standardised `values[N, inputs]`, each with its class and its unit, such as its song."""

    values: np.ndarray
    classes: np.ndarray
    units: np.ndarray
    class_weights: np.ndarray
    """How much an example of each class counts."""

    def __getitem__(self, rows: np.ndarray) -> "Examples":
        return Examples(self.values[rows], self.classes[rows], self.units[rows], self.class_weights)

    @property
    def weights(self) -> np.ndarray:
        return self.class_weights[self.classes]


class ClassicalNetwork(Network):
    """Classifies each frame, such as a segment of a song, and averages the frames' probabilities."""

    learner = "mejaj.zoo.modules.classical:FittedClassifier"

    def __init__(self, outputs: int, **shapes: tuple[int, ...]) -> None:
        """`shapes` are those of its buffers, with 0 for a length that depends on the training data."""
        super().__init__()
        self.outputs = outputs
        for name, shape in shapes.items():
            self.register_buffer(name, torch.zeros(shape, dtype=torch.float64))
        self._same_length = [name for name, shape in shapes.items() if shape[:1] == (0,)]
        self.register_load_state_dict_pre_hook(take_saved_lengths)
        self.register_load_state_dict_post_hook(_check_loaded)

    def learn(self, examples: Examples) -> dict[str, Any]:
        """The arrays of its buffers, by name. Every class is among the examples."""
        raise NotImplementedError

    def probabilities(self, rows: Tensor) -> Tensor:
        """`[N, outputs]` from `[N, inputs]`, both in float64."""
        raise NotImplementedError

    def is_sound(self) -> bool:
        """Whether its buffers fit each other."""
        return len({len(self.get_buffer(name)) for name in self._same_length}) <= 1

    def fit(self, examples: Examples) -> None:
        """Replace what it has learned."""
        self.load_state_dict({name: torch.tensor(np.array(part)) for name, part in self.learn(examples).items()})

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        """Moving to MPS, which has no float64, leaves it on the CPU."""
        return self if fn(torch.zeros(0)).is_mps else super()._apply(fn, recurse)

    def forward(self, features: Tensor, frames: Tensor) -> Tensor:
        device = next(self.buffers()).device
        rows = features.detach().mT.flatten(0, 1).to(device).double()
        parts = [rows] if is_traced() else rows.split(_ROWS_AT_ONCE)
        shares = torch.cat([self.probabilities(part) for part in parts])
        mean = masked_mean(shares.view(features.shape[0], -1, self.outputs).mT, frames.to(device))[..., 0]
        return mean.clamp(min=1e-12).log().float().to(features.device)


def _check_loaded(network: ClassicalNetwork, _: object) -> None:
    if not network.is_sound():
        raise ModelError(f"The tensors of the {network.spec().name} do not fit each other. Copy the model again.")


class SVMNetwork(ClassicalNetwork):
    """scikit-learn's support vector machine with an RBF kernel, by default with the music paper's settings.

    Its probabilities are a softmax of `SVC.decision_function`, so a segment's likeliest class is the one that the SVC
    predicts with `break_ties`. Their temperature is fitted on training songs that are held out in turn.

    Args:
        c: The penalty for an example on the wrong side.
        gamma: The kernel's coefficient, on standardised features.
    """

    keeps_examples = True

    vectors: Tensor
    coefficients: Tensor
    intercepts: Tensor
    sharpness: Tensor

    def __init__(self, inputs: int, outputs: int, *, c: PositiveFloat = 250.0, gamma: PositiveFloat = 0.14) -> None:
        pairs = outputs * (outputs - 1) // 2
        super().__init__(outputs, vectors=(0, inputs), coefficients=(0, pairs), intercepts=(pairs,), sharpness=())
        self.c, self.gamma = c, gamma

    def _machine(self, examples: Examples) -> Any:
        from sklearn.svm import SVC

        return SVC(C=self.c, gamma=self.gamma).fit(examples.values, examples.classes, examples.weights)

    def _sharpness(self, examples: Examples) -> float:
        """The inverse temperature with the least log loss. scikit-learn's own inner folds would divide songs."""
        from scipy.optimize import minimize_scalar
        from scipy.special import log_softmax

        _, firsts, units = np.unique(examples.units, return_index=True, return_inverse=True)
        folds = np.argsort(np.argsort(examples.classes[firsts], kind="stable"))[units] % _INNER_FOLDS
        decisions = np.zeros((len(folds), self.outputs))
        for held in (folds == fold for fold in np.unique(folds)):
            if len(set(examples.classes[~held])) == self.outputs:
                found = self._machine(examples[~held]).decision_function(examples.values[held])
                decisions[held] = found if self.outputs > 2 else np.stack([-found, found], axis=1)

        def loss(logarithm: float) -> float:
            own = log_softmax(decisions * np.exp(logarithm), axis=1)[np.arange(len(folds)), examples.classes]
            return logarithm**2 / 2 - float(own @ examples.weights)  # The first term decides if nothing else does.

        return float(np.exp(minimize_scalar(loss, bounds=(-4, 4), method="bounded").x))

    def learn(self, examples: Examples) -> dict[str, Any]:
        machine = self._machine(examples)
        owners = examples.classes[machine.support_]
        # libsvm keeps a vector's coefficient against class k in row k, less one past the vector's own class.
        columns = [
            machine.dual_coef_[second - 1] * (owners == first) + machine.dual_coef_[first] * (owners == second)
            for first, second in itertools.combinations(range(self.outputs), 2)
        ]
        sign = -1 if self.outputs == 2 else 1  # For two classes alone, scikit-learn makes the second positive.
        return {
            "vectors": machine.support_vectors_,
            "coefficients": sign * np.stack(columns, axis=1),
            "intercepts": sign * machine.intercept_,
            "sharpness": self._sharpness(examples),
        }

    def probabilities(self, rows: Tensor) -> Tensor:
        margins = (-self.gamma * torch.cdist(rows, self.vectors).square()).exp() @ self.coefficients + self.intercepts
        pairs = torch.triu_indices(self.outputs, self.outputs, 1, device=rows.device)
        first, second = torch.eye(self.outputs, dtype=rows.dtype, device=rows.device)[pairs]
        decisions = margins @ (first - second)
        if self.outputs > 2:
            wins = (margins >= 0).to(rows.dtype)
            decisions = wins @ first + (1 - wins) @ second + decisions / (3 * (decisions.abs() + 1))
        return (decisions * self.sharpness).softmax(1)


class KNNNetwork(ClassicalNetwork):
    """The vote of the nearest training examples, equal to scikit-learn's `KNeighborsClassifier`.

    Args:
        k: The number of neighbours; the music paper's is 8.
    """

    keeps_examples = True

    vectors: Tensor
    votes: Tensor

    def __init__(self, inputs: int, outputs: int, *, k: PositiveInt = 8) -> None:
        super().__init__(outputs, vectors=(0, inputs), votes=(0, outputs))
        self.k = k

    def learn(self, examples: Examples) -> dict[str, Any]:
        return {"vectors": examples.values, "votes": np.diag(examples.class_weights)[examples.classes]}

    def probabilities(self, rows: Tensor) -> Tensor:
        nearest = torch.cdist(rows, self.vectors).topk(min(self.k, len(self.vectors)), largest=False).indices
        return torch.nn.functional.normalize(self.votes[nearest].sum(1), p=1)


class ForestNetwork(ClassicalNetwork):
    """scikit-learn's random forest, by default with the music paper's settings.

    Args:
        trees: The number of trees.
        min_samples_split: The fewest examples in a node that is divided.
        max_features: The most features that a division chooses among.
    """

    nodes: Tensor
    """For each node of every tree: its feature, its threshold, and its left and right child. A leaf is its own."""
    shares: Tensor
    roots: Tensor

    def __init__(
        self,
        inputs: int,
        outputs: int,
        *,
        trees: PositiveInt = 35,
        min_samples_split: PositiveInt = 15,
        max_features: PositiveInt = 34,
    ) -> None:
        super().__init__(outputs, nodes=(0, 4), shares=(0, outputs), roots=(trees,))
        self.inputs, self.depth = inputs, 0
        self.settings = {"min_samples_split": max(min_samples_split, 2), "max_features": min(max_features, inputs)}

    def learn(self, examples: Examples) -> dict[str, Any]:
        from sklearn.ensemble import RandomForestClassifier

        forest = RandomForestClassifier(len(self.roots), random_state=int(torch.randint(2**31, ())), **self.settings)
        trees = [tree.tree_ for tree in forest.fit(examples.values, examples.classes, examples.weights).estimators_]
        roots, nodes = np.cumsum([0, *(tree.node_count for tree in trees[:-1])]), []
        for root, tree in zip(roots, trees, strict=True):
            children = np.stack([tree.children_left, tree.children_right])
            children = root + np.where(children < 0, np.arange(tree.node_count), children)
            nodes.append(np.stack([tree.feature.clip(min=0), tree.threshold, *children], axis=1))
        shares = np.concatenate([tree.value[:, 0] for tree in trees])
        return {"nodes": np.concatenate(nodes), "shares": shares, "roots": roots}

    def is_sound(self) -> bool:
        """It also measures the trees' depth, which is finite because every child stands after its parent."""
        nodes, count = self.nodes.cpu().long(), len(self.nodes)
        features, children, places = nodes[:, 0], nodes[:, 2:], torch.arange(count)[:, None]
        level, self.depth = self.roots.cpu().long(), 0
        ranges = [(features, self.inputs), (children, count), (children - places, count), (level, count or 1)]
        if not (super().is_sound() and all(((part >= 0) & (part < end)).all() for part, end in ranges)):
            return False
        while count and len(level := children[level][children[level] > level[:, None]].unique()):
            self.depth += 1
        return True

    def probabilities(self, rows: Tensor) -> Tensor:
        if not len(self.nodes):
            return rows.new_ones(rows.shape[0], self.outputs)
        places = self.roots.long().expand(rows.shape[0], -1)
        for _ in range(self.depth):
            feature, threshold, left, right = self.nodes[places].unbind(-1)
            places = torch.where(rows.gather(1, feature.long()) <= threshold, left, right).long()
        return self.shares[places].mean(1)


class NaiveBayesNetwork(ClassicalNetwork):
    """scikit-learn's Gaussian naive Bayes."""

    means: Tensor
    variances: Tensor
    priors: Tensor

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(outputs, means=(outputs, inputs), variances=(outputs, inputs), priors=(outputs,))

    def learn(self, examples: Examples) -> dict[str, Any]:
        from sklearn.naive_bayes import GaussianNB

        bayes = GaussianNB().fit(examples.values, examples.classes, examples.weights)
        return {"means": bayes.theta_, "variances": bayes.var_, "priors": bayes.class_prior_}

    def probabilities(self, rows: Tensor) -> Tensor:
        variances = self.variances.clamp(min=1e-30)
        misfits = ((rows[:, None] - self.means).square() / variances + variances.log()).sum(-1)
        return (self.priors.clamp(min=1e-30).log() - misfits / 2).softmax(1)
