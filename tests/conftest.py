import functools
import io
import itertools
import shutil
import sys

import numpy as np
import pandas as pd
import pytest
import soundfile
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from mejaj.cli import main
from mejaj.datamodules.corpora.synthetic import synthetic_clip, synthetic_speech, write_synthetic


@pytest.fixture(autouse=True)
def private_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("MEJAJ_CACHE", str(tmp_path / "cache"))


@pytest.fixture
def cli(monkeypatch, capsys, tmp_path):
    """Runs the command line in this process, and gives its status, output and messages."""
    monkeypatch.chdir(tmp_path)

    def run(*words):
        monkeypatch.setattr(sys, "argv", ["mejaj", *map(str, words)])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, *capsys.readouterr()

    return run


@pytest.fixture(scope="session")
def tiny_whisper(tmp_path_factory):
    """A Whisper checkpoint with four small layers of random weights."""
    from transformers import WhisperConfig, WhisperForConditionalGeneration

    sizes = {"d_model": 32, "encoder_ffn_dim": 64, "decoder_ffn_dim": 8, "encoder_layers": 4, "decoder_layers": 1}
    config = WhisperConfig(**sizes, encoder_attention_heads=2, decoder_attention_heads=2, init_std=0.1)
    torch.manual_seed(0)
    folder = tmp_path_factory.mktemp("whisper")
    WhisperForConditionalGeneration(config).save_pretrained(folder)
    return str(folder)


@pytest.fixture(scope="session")
def tiny_w2v_bert(tmp_path_factory):
    """A w2v-BERT checkpoint with four small layers of random weights."""
    from transformers import Wav2Vec2BertConfig, Wav2Vec2BertModel

    sizes = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 4, "num_attention_heads": 2}
    torch.manual_seed(0)
    model = Wav2Vec2BertModel(Wav2Vec2BertConfig(**sizes, left_max_position_embeddings=12))
    for tensor in model.parameters():  # So that no bias is zero and no gain is one.
        tensor.data.normal_(float(tensor.ndim == 1 and tensor.mean() == 1), 0.2 if tensor.ndim == 1 else 0.07)
    model.save_pretrained(folder := tmp_path_factory.mktemp("w2v-bert"))
    return str(folder)


@pytest.fixture(scope="session")
def make_wav2vec2(tmp_path_factory):
    """Writes a small random checkpoint of the wav2vec2 family."""
    from transformers import AutoConfig, AutoModel

    def make(model_type, **settings):
        sizes = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 4, "num_attention_heads": 2}
        config = AutoConfig.for_model(model_type, **sizes, conv_dim=[16] * 7, num_conv_pos_embeddings=16, **settings)
        torch.manual_seed(0)
        folder = tmp_path_factory.mktemp(model_type)
        AutoModel.from_config(config).save_pretrained(folder)
        return str(folder)

    return make


@pytest.fixture(scope="session")
def tiny_wav2vec2(make_wav2vec2):
    return make_wav2vec2("wav2vec2")


@pytest.fixture(scope="session")
def clips(tmp_path_factory):
    """Synthetic class folders: 3 classes, 6 speakers, 3 takes, named like `angry/s1_1.wav`. Tests must not alter it."""
    folder = tmp_path_factory.mktemp("corpus") / "clips"
    write_synthetic(folder, speakers=6, takes=3)
    return folder


@pytest.fixture(scope="session")
def speech():
    """Makes synthetic vowels that glide into each other, which the detector takes for speech."""
    return functools.cache(synthetic_speech)


@pytest.fixture(scope="session")
def spoken(tmp_path_factory, speech):
    """Like `clips`, but of synthetic speech: 3 classes by pitch, 4 speakers, 2 takes. Tests must not alter it."""
    folder = tmp_path_factory.mktemp("spoken") / "clips"
    pitches = {"angry": 200, "happy": 150, "sad": 100}
    for seed, (label, speaker, take) in enumerate(itertools.product(pitches, range(1, 5), (1, 2))):
        (folder / label).mkdir(parents=True, exist_ok=True)
        soundfile.write(folder / label / f"s{speaker}_{take}.wav", speech(1, pitches[label] + speaker, seed), 16_000)
    return folder


@pytest.fixture
def write_audio():
    """Writes a short clip to a path; each call gives other samples, unless it is handed some."""
    takes = itertools.count(100)

    def write(path, samples=None, rate=16_000, **options):
        path.parent.mkdir(parents=True, exist_ok=True)
        soundfile.write(
            path, synthetic_clip("sad", 0, next(takes))[:4000] if samples is None else samples, rate, **options
        )
        return path

    return write


@pytest.fixture
def manifest(clips):
    """A table of the synthetic clips."""
    files = sorted(clips.glob("*/*.wav"))
    return pd.DataFrame([{"audio": str(f), "label": f.parent.name, "speaker": f.stem.split("_")[0]} for f in files])


@pytest.fixture
def quick():
    """Overrides that make any recipe train in a moment."""
    mfcc = {"name": "mfcc", "sample_rate": 16_000, "n_mfcc": 8, "n_fft": 400, "n_mels": 20}
    return {"featurizer": {"name": "pool", "featurizer": mfcc}, "network": "linear", "epochs": 1, "folds": 3}


@pytest.fixture(scope="session")
def make_text_model(tmp_path_factory):
    """Writes a small random text model whose tokens are English and Bangla letters, with a limit of 64 tokens."""
    from tokenizers import Regex, Tokenizer, models, pre_tokenizers, processors
    from transformers import AutoConfig, AutoModel, PreTrainedTokenizerFast

    def make(model_type):
        letters = ["<s>", "<pad>", "</s>", "<unk>", *"abcdefghijklmnopqrstuvwxyz ", *map(chr, range(0x980, 0xA00))]
        tokenizer = Tokenizer(models.WordLevel({letter: i for i, letter in enumerate(letters)}, "<unk>"))
        tokenizer.pre_tokenizer = pre_tokenizers.Split(Regex("."), "isolated")
        tokenizer.post_processor = processors.TemplateProcessing("<s> $A </s>", None, [("<s>", 0), ("</s>", 2)])
        sizes = {"hidden_size": 32, "num_hidden_layers": 3, "num_attention_heads": 2, "vocab_size": len(letters)}
        sizes["hidden_dim" if model_type == "distilbert" else "intermediate_size"] = 32
        positions = 66 if "roberta" in model_type else 64
        config = AutoConfig.for_model(model_type, **sizes, max_position_embeddings=positions, pad_token_id=1)
        config.tokenizer_class = "PreTrainedTokenizerFast"
        torch.manual_seed(0)
        folder = tmp_path_factory.mktemp(model_type)
        AutoModel.from_config(config).save_pretrained(folder)
        PreTrainedTokenizerFast(tokenizer_object=tokenizer, pad_token="<pad>").save_pretrained(folder)
        return str(folder)

    return make


@pytest.fixture(scope="session")
def tiny_text(make_text_model):
    return make_text_model("xlm-roberta")


@pytest.fixture(scope="session")
def tiny_vae(tmp_path_factory):
    """The model folder of a VAE for segments of half a second, with random weights."""
    from mejaj.featurizers import VAEEncoder
    from mejaj.zoo.modules.vae import code_model

    torch.manual_seed(0)
    featurizer, folder = VAEEncoder(seconds=0.5), tmp_path_factory.mktemp("vae") / "model"
    featurizer.network.deviation.fill_(30.0)
    featurizer.take(featurizer.network, ["0" * 32])
    code_model(featurizer).save(folder)
    return str(folder)


@pytest.fixture
def chromium():
    """Starts headless Chromium with some more flags, and gives a page in it."""
    if not (program := shutil.which("chromium")):
        pytest.skip("needs chromium")
    from playwright.sync_api import sync_playwright

    quiet = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
    quiet += ["--no-first-run", "--disable-sync"]
    with sync_playwright() as playwright:
        yield lambda *flags: playwright.chromium.launch(executable_path=program, args=[*quiet, *flags]).new_page()


# What a reader on a phone, in the dark, could not read. Wide tables and code may scroll within their own box.
_LAYOUT_FAULTS = """() => {
  const faults = [], width = document.documentElement.clientWidth;
  if (document.documentElement.scrollWidth > width) faults.push(`${document.documentElement.scrollWidth} px wide`);
  for (const box of document.querySelectorAll(".scroll"))
    if (box.scrollWidth > 3 * width) faults.push(`a table is ${box.scrollWidth} px wide`);
  for (const text of document.querySelectorAll("svg text")) {
    const own = text.getBoundingClientRect(), frame = text.ownerSVGElement.getBoundingClientRect();
    if (!own.width) continue;
    if (own.left < frame.left - 1 || own.right > frame.right + 1) faults.push(`cut off: ${text.textContent}`);
    const siblings = text.parentNode.querySelectorAll(":scope > text");
    for (const box of [...siblings].filter(other => other !== text).map(other => other.getBoundingClientRect()))
      if (Math.abs(box.top - own.top) < 6 && box.left < own.right && own.left < box.right)
        faults.push(`overlaps: ${text.textContent}`);
    if (own.height < 10) faults.push(`tiny: ${text.textContent}`);
  }
  return faults;
}"""


@pytest.fixture
def reading_faults():
    """Shows a browser's page at 390 px in dark mode, and lists what overflows, is tiny, glares or cannot be seen."""
    from PIL import Image

    def faults(page):
        page.set_viewport_size({"width": 390, "height": 800})
        page.emulate_media(color_scheme="dark")
        page.evaluate("document.querySelectorAll('details').forEach(part => part.open = true)")
        found = page.evaluate(_LAYOUT_FAULTS)
        picture = np.array(Image.open(io.BytesIO(page.screenshot(full_page=True))).convert("L"))
        if (picture > 235).mean() > 0.02:
            found.append("glares")
        texts = page.evaluate("""[...document.querySelectorAll("p, h2, dd, th, td, svg text")].map(text => {
            const box = text.getBoundingClientRect();
            return [text.textContent.trim(), ...[box.top + scrollY, box.bottom + scrollY, box.left, box.right]];
        })""")
        for text, *edges in texts:
            top, bottom, left, right = map(round, edges)
            if len(text) > 1 and left < right < 370 and np.ptp(picture[top:bottom, max(left, 0) : right]) < 70:
                found.append(f"faint: {text}")
        return found

    return faults


class LikeMPS(TorchDispatchMode):
    """Makes the meta device stand in for MPS: it refuses float64, and a tensor can be copied from it."""

    def __torch_dispatch__(self, function, types, arguments=(), options=None):
        if function is torch.ops.aten._to_copy.default and arguments[0].is_meta and str(options.get("device")) == "cpu":
            return torch.ones(arguments[0].shape, dtype=options.get("dtype", arguments[0].dtype))
        result = function(*arguments, **options or {})
        tensors = [part for part in tree_leaves([result, arguments]) if isinstance(part, torch.Tensor)]
        if any(part.dtype == torch.float64 for part in tensors) and any(part.is_meta for part in tensors):
            raise TypeError(f"MPS has no float64, in {function}")
        return result


@pytest.fixture
def mps(monkeypatch):
    monkeypatch.setattr(torch.Tensor, "is_mps", property(lambda tensor: tensor.is_meta), raising=False)
    with LikeMPS():
        with pytest.raises(TypeError, match="no float64"):
            torch.zeros(1, device="meta").double()
        yield "meta"
