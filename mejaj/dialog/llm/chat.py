"""What every kind of LLM offers, and how it fails."""

from typing import Protocol

from mejaj.dialog.llm.prompts import Question


class NoAnswer(Exception):
    """A question went unanswered. If that is `final`, no other will fare better."""

    def __init__(self, reason: str, *, final: bool = False) -> None:
        super().__init__(reason)
        self.final = final


class Chat(Protocol):
    identity: object
    """What tells this model's answers from another's of the same name."""

    def reply(self, question: Question, attempt: int) -> str: ...
