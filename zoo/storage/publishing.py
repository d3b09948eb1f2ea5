"""Publishing a model on the Hugging Face Hub: its config, its weights, its card and, if asked, its ONNX file."""

import html
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from torch import Tensor

from mejaj.core.components.registry import class_attribute
from mejaj.core.components.specs import specs_in
from mejaj.core.console import say
from mejaj.core.errors import ModelError, some
from mejaj.core.files import absolute
from mejaj.core.recipes import checked
from mejaj.core.schema import SavedConfig
from mejaj.datamodules.heard.record import without_marks
from mejaj.featurizers.pretrained.checkpoints import Checkpoint
from mejaj.zoo.storage.cards import (
    config_metadata,
    is_local,
    join_card,
    kept_examples,
    licence_of,
    listed,
    plain_card,
    split_card,
)
from mejaj.zoo.storage.configs import CHECKPOINT_OPTIONS, Config, components, models_of, settings_of
from mejaj.zoo.storage.downloading import hub_errors, is_hub_id
from mejaj.zoo.storage.instructions import ONNX, for_strangers
from mejaj.zoo.storage.saving import CARD, CONFIG, model_files

# /a/b, ~/a and C:\a, but no part of a URL, a link's target, a closing tag or "and/or".
_PATH = re.compile(r"(?<![\w/.<*-])(?<!\]\()(?:~|/[\w.-]+)/[\w.-][^\s\"]*|(?<!\w)[A-Za-z]:\\[^\s\"]+")
_CACHED = re.compile(r"models--([^/]+?)--([^/]+)/snapshots/([0-9a-f]{40})$")


@dataclass(frozen=True)
class Upload:
    """What a push sent, or on a dry run would send. `commit` serves as a `revision`."""

    private: bool
    files: dict[str, bytes] = field(repr=False)
    url: str | None = None
    commit: str | None = None


def _without_paths(config: Config, checkpoints: Mapping[str, str], ask_hub: bool) -> Config:
    """The config with a Hub id and a commit for each local checkpoint. A folder in the Hub's cache gives its own."""
    settings, names = settings_of(config), {absolute(path).as_posix(): name for path, name in checkpoints.items()}
    if wrong := [name for name in names.values() if is_local(name)]:
        raise ModelError(f"A checkpoint's new name must be a Hub id, as in ORG/NAME, and not {some(wrong)}.")
    unused = set(names)
    self_contained = {
        spec.name for spec in specs_in(config) if class_attribute(spec.kind, spec.name, "holds_checkpoint")
    }
    for part in components(settings):
        for key in (key for key in CHECKPOINT_OPTIONS if part.get(key) and is_local(part[key])):
            path = absolute(part[key]).as_posix()
            unused.discard(path)
            commit = None
            if path in names:
                part[key], commit = names[path], Checkpoint(names[path]).folder.name if ask_hub else None
            elif cached := _CACHED.search(path):
                part[key], commit = f"{cached[1]}/{cached[2]}", cached[3]
            elif part["name"] in self_contained:
                part[key] = None
            else:
                raise ModelError(
                    f"The model needs the local folder {part[key]}, which nobody else has and whose path is not "
                    f"published. Put that checkpoint on the Hub, then add --checkpoint {part[key]}=ORG/NAME "
                    "(in Python, checkpoints={FOLDER: ID})."
                )
            if (option := "revision" if key == "checkpoint" else f"{key}_revision") in part:
                part[option] = commit
    if unused:
        raise ModelError(f"The model names no local checkpoint {some(sorted(unused))}. See its {CONFIG}.")
    saved = checked(SavedConfig, settings)
    renamed = saved.model or saved.vote
    assert renamed
    return renamed


def _check_weights(config: Config, renamed: Config) -> None:
    """Build each featurizer whose checkpoint got another name, which compares the digest of the weights."""
    before = [model.featurizer for model in models_of(config)]
    after = {model.featurizer.model_dump_json(): model.featurizer for model in models_of(renamed)}
    for featurizer in after.values():
        if featurizer not in before:
            featurizer.build()


def _public_card(
    config: Config, card: str, repo_id: str, license: str | None, languages: Sequence[str], onnx: bool
) -> str:
    own, text = split_card(card)
    known = config_metadata(config)
    metadata = known | {"license": "unknown"} | own
    metadata["base_model"] = list(dict.fromkeys(listed(own, "base_model") + known["base_model"]))
    if license:
        metadata["license"] = "-".join(license.lower().split())
    if languages:
        metadata["language"] = list(languages)
    return join_card(metadata, for_strangers(text, config, repo_id, onnx))


def _send(upload: Upload, repo_id: str, token: str | None) -> Upload:
    from huggingface_hub import CommitOperationAdd, CommitOperationDelete, HfApi, get_token

    if not (token := token or get_token()):
        raise ModelError("Pushing needs a Hub token that may write. Run `hf auth login`, or set HF_TOKEN.")
    api = HfApi(token=token, library_name="mejaj")
    with hub_errors(f"The push to {repo_id} failed. The model here is unchanged."):
        url = api.create_repo(repo_id, private=upload.private, exist_ok=True)
        before = api.model_info(repo_id)
        private = bool(before.private)  # One that exists keeps its visibility.
        if upload.private and not private:
            raise ModelError(
                f"{repo_id} exists and is public, so nothing was sent. Choose another name, "
                "or add --public (in Python, private=False)."
            )
        additions = [CommitOperationAdd(name, content) for name, content in upload.files.items()]
        stale = {file.rfilename for file in before.siblings or ()} & {ONNX} - set(upload.files)
        changes: list[CommitOperationAdd | CommitOperationDelete] = [*additions, *map(CommitOperationDelete, stale)]
        commit = api.create_commit(repo_id, changes, commit_message="Publish a mejaj model")
    if stale:
        say(f"The earlier model's {ONNX} was removed, and stays in the history. For a new one, push with --onnx.")
    if private and not upload.private:
        say(f"{repo_id} was private and stays so, since it has a history. Make it public in its settings on the Hub.")
    return replace(upload, private=private, url=str(url), commit=commit.oid)


def push(
    config: Config,
    tensors: Mapping[str, Tensor],
    card: str | None,
    repo_id: str,
    *,
    private: bool,
    license: str | None,
    languages: Sequence[str],
    checkpoints: Mapping[str, str],
    export: Callable[[str], bytes] | None,
    token: str | None,
    dry_run: bool,
) -> Upload:
    """Send a model as one commit, so that the repository never holds part of it. See `Predictor.push_to_hub`."""
    if not is_hub_id(repo_id := repo_id.removeprefix("hf:")):
        raise ModelError(f"'{repo_id}' is no Hub id. Write ORG/NAME, with your user name or an organisation as ORG.")
    renamed = _without_paths(config, checkpoints, ask_hub=not dry_run)
    card = _public_card(renamed, card or plain_card(renamed), repo_id, license, languages, bool(export))
    files = model_files(renamed, without_marks(tensors), card)
    for name in (CONFIG, CARD):
        if path := _PATH.search(html.unescape(files[name].decode())):
            raise ModelError(f"The model's {name} holds the local path {path[0]}. Take it out, and push again.")
    if export:
        files[ONNX] = export(licence_of(card))
    if caution := kept_examples(config):
        say(caution)
    if dry_run:
        return Upload(private, files)
    _check_weights(config, renamed)
    return _send(Upload(private, files), repo_id, token)
