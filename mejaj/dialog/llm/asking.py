"""Asking an LLM: several questions at a time, a bounded number of times each, and never twice for one answer."""

import json
import re
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from mejaj.core.console import progress
from mejaj.core.task import canonical
from mejaj.dialog.cache import Memo
from mejaj.dialog.llm.chat import Chat, NoAnswer
from mejaj.dialog.llm.endpoint import Endpoint
from mejaj.dialog.llm.prompts import Question
from mejaj.dialog.settings import Llm

Answer = dict[str, str]

_LONGEST_REPLY = 20_000
_HOPELESS = 10


def parse(reply: str, question: Question) -> Answer | None:
    """The last JSON object in a reply that has the question's keys, if each of its values is one of the choices."""
    text, decoder = reply[-_LONGEST_REPLY:], json.JSONDecoder(strict=False)
    answer, end = None, 0
    for brace in re.finditer(r'\{\s*"', text):
        if brace.start() < end:
            continue  # Whatever the reasoning quotes is no answer.
        try:
            found, stop = decoder.raw_decode(text, brace.start())
        except (ValueError, RecursionError):
            answer = None  # A final answer that was cut off must not let an earlier draft or quotation count.
            continue
        found = {canonical(key): canonical(str(value)) for key, value in found.items()}
        if question.choices.keys() <= found.keys():
            answer, end = {key: found[key] for key in question.choices}, stop
    return answer if answer and all(value in question.choices[key] for key, value in answer.items()) else None


class Asker:
    """Gets answers from the LLM of the settings. `failures` counts the questions that got none, by their reason."""

    def __init__(self, settings: Llm) -> None:
        self.settings, self.failures = settings, Counter[str]()
        self.chat: Chat
        if settings.backend == "openai":
            self.chat = Endpoint(settings)
        else:
            from mejaj.dialog.llm.local import LocalLlm  # It needs torch.

            self.chat = LocalLlm(settings)
        self._memo = Memo("answers", settings.model, self.chat.identity, settings.temperature, settings.structured)
        self._stopped: str | None = None
        self._failed_in_a_row = 0

    def _answer(self, question: Question) -> Answer | str:
        """An answer, or the reason for none."""
        key = question.messages(), question.number
        if answer := self._memo.get(key):
            return answer
        if self._stopped:
            return self._stopped
        try:
            for attempt in range(self.settings.attempts):
                if answer := parse(self.chat.reply(question, attempt), question):
                    self._failed_in_a_row = 0
                    return self._memo.put(key, answer)
            return "its replies held no valid answer"
        except NoAnswer as error:
            self._failed_in_a_row += 1
            if error.final or self._failed_in_a_row >= _HOPELESS:
                self._stopped = str(error)
            return str(error)

    def __call__(self, questions: Sequence[Question]) -> list[Answer | None]:
        """Each question's answer, or None. A failure is not cached, so the next run asks again."""
        distinct = {(question.prompt, question.number): question for question in questions}
        answers: dict[tuple[str, int], Answer | str] = {}
        pool = ThreadPoolExecutor(self.settings.concurrency if self.settings.backend == "openai" else 1)
        try:
            with progress("Asking the LLM", len(distinct)) as advance:
                for key, answer in zip(distinct, pool.map(self._answer, distinct.values()), strict=True):
                    answers[key] = answer
                    advance()
        finally:
            pool.shutdown(cancel_futures=True)
        results = [answers[question.prompt, question.number] for question in questions]
        self.failures.update(result for result in results if isinstance(result, str))
        return [None if isinstance(result, str) else result for result in results]
