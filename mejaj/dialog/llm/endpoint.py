"""Any OpenAI-compatible server, through the official client."""

import os
from typing import Any

from mejaj.core.errors import MejajError, RecipeError
from mejaj.dialog.llm.chat import NoAnswer
from mejaj.dialog.llm.prompts import Question
from mejaj.dialog.settings import Llm

_ADVICE = {
    400: "If the server has no structured answers, set llm.structured=false",
    401: "Put the key in an environment variable, and name that in llm.key_variable",
    403: "Check what the key may use",
    404: "Check llm.model, and that llm.url ends in /v1",
    422: "If the server has no structured answers, set llm.structured=false",
}


def _response_format(question: Question) -> dict[str, Any]:
    """A schema whose first key is the reasoning, so that the model writes that before it answers."""
    choices = {key: {"type": "string", "enum": list(values)} for key, values in question.choices.items()}
    properties = {"reasoning": {"type": "string"}} | choices
    schema = {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}
    return {"type": "json_schema", "json_schema": {"name": "answer", "strict": True, "schema": schema}}


class Endpoint:
    """The client retries rate limits, timeouts and server errors, waiting as the server asks.

    `OPENAI_API_KEY` goes only to the client's own address, never to another `url`, unless `key_variable` names it.
    """

    def __init__(self, settings: Llm) -> None:
        try:
            import openai
        except ImportError:
            raise MejajError(
                "An LLM endpoint needs the openai package. In mejaj's folder: pip install '.[llm]'"
            ) from None
        variable = settings.key_variable or (None if settings.url else "OPENAI_API_KEY")
        self._key = os.environ.get(variable, "").strip() if variable else "no-key-given"
        if not self._key:
            raise RecipeError(
                f"{settings.model} needs a key in the environment variable {variable}, which is not set. Set it, name "
                "your own server with llm.url=URL, or use the recipe personatab/local."
            )
        self.settings = settings
        self.client = openai.OpenAI(
            api_key=self._key, base_url=settings.url, timeout=settings.timeout, max_retries=settings.attempts - 1
        )
        self.identity: object = str(self.client.base_url)

    def reply(self, question: Question, attempt: int) -> str:
        """The text of one reply."""
        import openai

        options: dict[str, Any] = {"messages": question.messages(), "temperature": self.settings.temperature}
        if self.settings.structured:
            options["response_format"] = _response_format(question)
        try:
            completion = self.client.chat.completions.create(model=self.settings.model, **options)
            return str(completion.choices[0].message.content or "")
        except openai.APIStatusError as error:
            said = f"the server answered {error.status_code} ({str(error.body).replace(self._key, 'KEY')[:200]})"
            advice = _ADVICE.get(error.status_code, "Try again later")
            raise NoAnswer(f"{said}. {advice}", final=error.status_code in (401, 403, 404)) from None
        except openai.APITimeoutError:
            raise NoAnswer(f"no reply came in {self.settings.timeout:g} s. Raise llm.timeout") from None
        except openai.APIConnectionError:
            raise NoAnswer(f"{self.client.base_url.host} cannot be reached. Check llm.url and the server") from None
        except (openai.APIError, ValueError, AttributeError, LookupError, TypeError):
            return ""  # The client does not check a body, and this one was no chat completion.
