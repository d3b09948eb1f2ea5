"""Getting a model's files from the Hugging Face Hub, or from its cache when the Hub cannot be reached."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from mejaj.core.errors import MejajError, ModelError

_PART = r"\w(?:(?!--|\.\.)[\w.-]){0,95}(?<![.-])"


def is_hub_id(name: str, *, bare: bool = False) -> bool:
    """Whether a name has the form `ORG/NAME`, or with `bare` just `NAME`. It needs no import of the Hub's client."""
    return bool(re.fullmatch(f"(?:{_PART}/){'?' if bare else ''}{_PART}", name, re.ASCII))


def _next_step(error: BaseException) -> str:
    from huggingface_hub import errors

    status = error.response.status_code if isinstance(error, errors.HfHubHTTPError) else None
    if isinstance(error, errors.RevisionNotFoundError):
        return "It has no such revision. Give a branch, a tag or a commit."
    if isinstance(error, errors.RemoteEntryNotFoundError):
        return "It lacks a file that every mejaj model has. Give a repository that `mejaj push` wrote."
    if isinstance(error, errors.LocalEntryNotFoundError):
        return "The Hub cannot be reached, and its cache lacks the model. Check the connection and HF_HUB_OFFLINE."
    if status in (401, 403, 404):
        return (
            f"The Hub answered {status}: there is no such repository, or your token does not allow this. "
            "Check the name, and log in with `hf auth login`."
        )
    return f"{' '.join(str(error).split()).rstrip('.')}. Mend that, or check the connection, and try again."


@contextmanager
def hub_errors(problem: str) -> Iterator[None]:
    """Turn a failure of the Hub's client into a `ModelError` that begins with `problem`."""
    try:
        yield
    except MejajError:
        raise
    except Exception as error:  # Its transports, which differ between versions, share no base class.
        # The client wraps whatever stops the upload of a large file.
        cause = error.__cause__ if type(error) is RuntimeError and error.__cause__ else error
        raise ModelError(f"{problem} {_next_step(cause)}") from error


def download(repo_id: str, name: str, revision: str | None) -> Path:
    """One file in the Hub's cache. The folder that holds it is named by its commit."""
    from huggingface_hub import hf_hub_download

    with hub_errors(f"{repo_id} is not a folder here, and could not be loaded from the Hub."):
        try:
            return Path(hf_hub_download(repo_id, name, revision=revision, library_name="mejaj"))
        except Exception as error:
            # Older clients turn to their cache when a connection is refused, but not when it is dropped.
            if type(error).__name__ != "RemoteProtocolError":
                raise
            return Path(hf_hub_download(repo_id, name, revision=revision, local_files_only=True))


def download_if_any(repo_id: str, name: str, commit: str) -> None:
    """Cache a file that a model can do without. The Hub is asked once, since the cache also records an absence."""
    from huggingface_hub import try_to_load_from_cache

    if try_to_load_from_cache(repo_id, name, revision=commit) is None:
        with suppress(ModelError):
            download(repo_id, name, commit)
