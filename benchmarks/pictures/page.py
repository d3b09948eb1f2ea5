"""The README's picture of `mejaj serve`: python -m benchmarks.pictures.page DATA_FOLDER

It needs playwright, and chromium on PATH. The recording joins clips of one EMO-DB speaker (Burkhardt et al.,
Interspeech 2005, CC BY 4.0), a corpus that the model was trained on.
"""

import argparse
import io
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import soundfile
from PIL import Image
from playwright.sync_api import sync_playwright

PICTURE = Path(__file__).parents[2] / "docs" / "serve.png"

_FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
_FLAGS += ["--no-first-run", "--disable-sync"]


def _recording(emodb: Path, path: Path) -> None:
    """The speaker's first neutral, happy, sad and angry clips, with a second between them."""
    parts = []
    for emotion, count in {"N": 2, "F": 2, "T": 1, "W": 3}.items():
        for clip in sorted(emodb.rglob(f"08???{emotion}?.*"))[:count]:
            samples, rate = soundfile.read(clip)
            parts += [samples, np.zeros(rate)]
    soundfile.write(path, np.concatenate(parts[:-1]), rate)


def _screenshot(address: str, recording: Path) -> bytes:
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=_FLAGS)
        page = browser.new_page(viewport={"width": 1000, "height": 600})
        page.set_default_timeout(120_000)
        page.goto(address)
        page.set_input_files("input[type=file]", recording)
        page.locator("#result .stretch").nth(2).click()
        page.wait_for_timeout(1000)
        return page.screenshot(full_page=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds the folder emodb")
    options = parser.parse_args()
    command = [sys.executable, "-m", "mejaj", "serve"]
    with (
        tempfile.TemporaryDirectory() as scratch,
        subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server,
    ):
        try:
            _recording(options.data / "emodb", recording := Path(scratch, "emodb.wav"))
            shot = _screenshot(re.findall(r"http\S+", server.stdout.readline())[0], recording)
        finally:
            server.terminate()
            server.communicate()
    Image.open(io.BytesIO(shot)).convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE).save(PICTURE, optimize=True)


if __name__ == "__main__":
    main()
