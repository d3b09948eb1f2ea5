"""A transformers chat model on this machine, which can give nothing but a valid answer."""

import copy
import inspect
import json
from functools import cached_property
from typing import Any

import torch
import xxhash

from mejaj.core.errors import ModelError
from mejaj.dialog.llm.chat import NoAnswer
from mejaj.dialog.llm.prompts import Question
from mejaj.dialog.pretrained import load_pretrained
from mejaj.dialog.settings import Llm
from mejaj.featurizers.pretrained.checkpoints import Checkpoint

_ANSWER_TOKENS = 100


class LocalLlm:
    """The answer's JSON is written for the model, which draws only the values, and from among the choices.

    So it does not reason first. Answers are seeded by the question, and the askings of one prompt read it once.
    """

    identity: object = "transformers"

    def __init__(self, settings: Llm) -> None:
        self.settings = settings
        config = Checkpoint(settings.model).settings()
        self.limit = config.get("max_position_embeddings", torch.inf) - _ANSWER_TOKENS
        self._read: tuple[str, Any] = "", None

    @cached_property
    def _loaded(self) -> tuple[Any, Any]:
        network, tokenizer = load_pretrained(self.settings.model, "AutoModelForCausalLM", "AutoTokenizer")
        if not tokenizer.chat_template:
            raise ModelError(f"'{self.settings.model}' has no chat template. Name an instruction-tuned model.")
        return network, tokenizer

    def _feed(self, tokens: list[int], past: Any) -> tuple[torch.Tensor, Any]:
        network, _ = self._loaded
        inputs = torch.tensor([tokens], device=network.device)
        # transformers renamed this within version 5.
        name = "cache" if "cache" in inspect.signature(network.forward).parameters else "past_key_values"
        output = network(input_ids=inputs, use_cache=True, logits_to_keep=1, **{name: past})
        return output.logits[0, -1].cpu(), output[name]

    def _prompt(self, question: Question) -> Any:
        if self._read[0] != question.prompt:
            # Some templates have no system role.
            message = {"role": "user", "content": "\n\n".join(part["content"] for part in question.messages())}
            tokens = self._loaded[1].apply_chat_template([message], add_generation_prompt=True)["input_ids"]
            if len(tokens) > self.limit:
                raise NoAnswer("the prompt is longer than the model can read. Name another, or set use.samples=false")
            self._read = question.prompt, self._feed(tokens, None)[1]
        return copy.deepcopy(self._read[1])

    def reply(self, question: Question, attempt: int) -> str:
        """One answer, as JSON."""
        _, tokenizer = self._loaded
        past, pending = self._prompt(question), []
        answer: dict[str, str] = {}
        seed = xxhash.xxh32_intdigest(f"{question.number} {attempt} {question.prompt}".encode())
        generator = torch.Generator().manual_seed(seed)
        for key, choices in question.choices.items():
            pending += tokenizer.encode(f'{"," if answer else "{"} "{key}": "', add_special_tokens=False)
            left = {choice: tokenizer.encode(f'{choice}"', add_special_tokens=False) for choice in choices}
            while len(left) > 1:
                logits, past = self._feed(pending, past)
                allowed = sorted({tokens[0] for tokens in left.values()})
                chances = (logits[allowed] / max(self.settings.temperature, 1e-6)).softmax(0)
                pending = [allowed[int(torch.multinomial(chances, 1, generator=generator))]]
                left = {choice: tokens[1:] for choice, tokens in left.items() if tokens[:1] == pending}
            ((answer[key], rest),) = left.items()
            pending += rest
        return json.dumps(answer)
