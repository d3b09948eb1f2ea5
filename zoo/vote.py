"""Soft voting."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, nn

from mejaj.core.errors import ModelError
from mejaj.core.listening import Listening, shared_listening
from mejaj.core.schema import VoteConfig
from mejaj.datamodules.batches import Batch
from mejaj.datamodules.heard.record import Heard, joined
from mejaj.featurizers.pretrained.text import Featurizer
from mejaj.zoo.predictor import Predictor


class SoftVote(Predictor):
    """The weighted mean of members' scores. Labels are matched by name and take the first member's order.

    Args:
        members: Models or other votes, by name.
        weights: One for each member, by name or in order; equal by default. They are scaled to sum to 1.
    """

    weights: Tensor
    columns: Tensor

    def __init__(
        self, members: Mapping[str, Predictor], weights: Mapping[str, float] | Sequence[float] | None = None
    ) -> None:
        super().__init__()
        if not members:
            raise ModelError("A vote needs at least one member.")
        self.names = list(members)
        self.members = nn.ModuleList(members.values())
        self.task = members[self.names[0]].task
        wanted = self.task.positions()
        for name, member in members.items():
            if member.task.kind != self.task.kind or set(member.task.positions()) != set(wanted):
                raise ModelError(
                    f"'{name}' predicts {member.task.kind} {list(member.labels)}, but '{self.names[0]}' predicts "
                    f"{self.task.kind} {list(self.labels)}. The members of a vote must share their labels."
                )
        if isinstance(weights, Mapping):
            weights = [weights[name] for name in members] if set(weights) == set(members) else []
        given = torch.ones(len(members)) if weights is None else torch.tensor(weights, dtype=torch.float32)
        if given.shape != (len(members),) or not (given.min() >= 0 and 0 < given.sum() < torch.inf):
            raise ModelError(f"Give each of {self.names} one weight. None may be negative, and not all zero.")
        self.register_buffer("weights", given / given.sum())
        columns = [[member.task.positions()[label] for label in wanted] for member in members.values()]
        self.register_buffer("columns", torch.tensor(columns), persistent=False)

    def voters(self) -> dict[str, Predictor]:
        """The members by name."""
        return {
            name: member for name, member in zip(self.names, self.members, strict=True) if isinstance(member, Predictor)
        }

    def featurizers(self) -> list[Featurizer]:
        return [featurizer for member in self.voters().values() for featurizer in member.featurizers()]

    @property
    def listening(self) -> Listening:
        return shared_listening([member.listening for member in self.voters().values()])

    @listening.setter
    def listening(self, listening: Listening) -> None:
        for member in self.voters().values():
            member.listening = listening

    @property
    def heard(self) -> Heard:
        return joined(*(member.heard for member in self.voters().values()))

    @heard.setter
    def heard(self, heard: Heard) -> None:
        for member in self.voters().values():
            member.heard = heard

    def config(self) -> VoteConfig:
        return VoteConfig(members={name: member.config() for name, member in self.voters().items()})

    def member_scores(self, batch: Batch) -> Tensor:
        """Each member's scores, `[B, labels, members]`."""
        pairs = zip(self.voters().values(), self.columns, strict=True)
        return torch.stack([member.scores(batch)[:, columns] for member, columns in pairs], dim=-1)

    def combine(self, member_scores: Tensor) -> Tensor:
        """The vote's scores from its members'."""
        return (member_scores * self.weights).sum(-1)

    def scores(self, batch: Batch) -> Tensor:
        return self.combine(self.member_scores(batch))

    def embeddings(self, batch: Batch) -> Tensor:
        return torch.cat([member.embeddings(batch) for member in self.voters().values()], 1)

    def scores_and_members(self, batch: Batch) -> tuple[Tensor, dict[str, Tensor]]:
        members = self.member_scores(batch)
        return self.combine(members), dict(zip(self.names, members.unbind(-1), strict=True))

    forward = scores
