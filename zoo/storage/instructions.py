"""What a published card tells a stranger: the model's name, what to install, and both ways to run it."""

import re

from mejaj.core.escaping import markdown_text
from mejaj.zoo.storage.configs import Config, models_of

ONNX = "model.onnx"

_INSTALL = "Install mejaj 0.3 or later, with `pip install .` in a clone of its repository. Then:\n\n"
_EXAMPLE = "```python\nimport mejaj\n"
_LOADED = re.compile(r'mejaj\.load\("([^"\n]*)"')
_WITHOUT_TORCH = """\
## Without PyTorch

{file} It finds the speech itself, and gives NaN for a recording that it cannot score.
To run it, `pip install onnxruntime soundfile soxr{packages}`.

```python
import json
import os

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # Before the import, or ONNX Runtime reports to Microsoft.
import onnxruntime
import soundfile
import soxr
{imports}
session = onnxruntime.InferenceSession({path})
about = session.get_modelmeta().custom_metadata_map
samples, rate = soundfile.read("clip.wav", dtype="float32", always_2d=True)
[scores] = session.run(None, {{"audio": soxr.resample(samples.mean(1), rate, int(about["sample_rate"]))}})
print(dict(zip(json.loads(about["labels"]), scores.tolist(), strict=True)))
```

"""
_EARLIER = re.compile(r"^## Without PyTorch\n\n.*\nTo run it, .*\n\n```python\n(?s:.*?)^```\n*", re.MULTILINE)


def _without_torch(repo_id: str, published: bool) -> str:
    if published:
        return _WITHOUT_TORCH.format(
            file=f"`{ONNX}` is the whole model in one file.",
            packages=" huggingface_hub",
            imports="from huggingface_hub import hf_hub_download\n",
            path=f'hf_hub_download("{repo_id}", "{ONNX}")',
        )
    file = f"`mejaj export {repo_id} --out {ONNX}` writes the whole model as one file."
    return _WITHOUT_TORCH.format(file=file, packages="", imports="", path=f'"{ONNX}"')


def for_strangers(text: str, config: Config, repo_id: str, onnx: bool) -> str:
    """A card's text under the repository's name. A title and other words of the user's own stay as they are."""
    former = loaded[1] if (loaded := _LOADED.search(text)) else ""
    titles = "|".join(
        re.escape(title) for title in ("A mejaj model", markdown_text(former.rpartition("/")[2])) if title
    )
    text = re.sub(rf"\A\s*# (?:{titles})\n", lambda _: f"# {markdown_text(repo_id.partition('/')[2])}\n", text)
    text = _LOADED.sub(f'mejaj.load("{repo_id}"', _EARLIER.sub("", text), count=1)
    if _INSTALL not in text:
        text = text.replace(_EXAMPLE, _INSTALL + _EXAMPLE, 1)
    if any(model.featurizer.name == "text" for model in models_of(config)):
        return text
    before, heading, after = text.partition("## Scores\n")
    return f"{before.rstrip()}\n\n{_without_torch(repo_id, onnx)}{heading}{after}"
