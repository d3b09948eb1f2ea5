"""Scores of the speech recipes on unheard speakers: python -m benchmarks.speech.accuracy DATA_FOLDER"""

import argparse
import json
import tempfile
from pathlib import Path

from benchmarks.recording import mejaj, record
from benchmarks.speech.corpora import add_more
from benchmarks.tables import Rows, results
from mejaj.evaluation.reports.pages import show

CORPORA = {"ravdess": "emobox", "banglaser": "speaker", "emodb": "speaker", "sspnet": "speaker"}


def large_table() -> Rows:
    yield "Corpus", "`speech-large`", "With speaker adaptation"
    for key, entry in results("accuracy").items():
        if key.startswith("speech-large/"):
            yield (
                key.partition("/")[2],
                *(show(own["uar"], "uar") for own in (entry["scores"], entry["adaptation"]["after"])),
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help=f"holds the folders {', '.join(CORPORA)}")
    parser.add_argument("--recipes", nargs="+", default=["speech-fast", "speech"])
    parser.add_argument("--corpora", nargs="+", default=list(CORPORA), choices=[*CORPORA, "crema-d"])
    add_more(parser)
    options = parser.parse_args()
    for recipe in options.recipes:
        for corpus in options.corpora:
            with tempfile.TemporaryDirectory() as out:
                data = f"{corpus}:{dict(options.more).get(corpus, options.data / corpus)}"
                keys = f"split={CORPORA.get(corpus, 'speaker')}", "refit=false", f"adapt={recipe == 'speech-large'}"
                mejaj("train", recipe, "--data", data, "--out", out, *keys)
                metrics = json.loads(Path(out, "metrics.json").read_text())
            kept = {key: metrics[key] for key in ("protocol", "clips", "labels", "scores", "intervals", "baseline")}
            kept |= {"adaptation": metrics["adaptation"]} if "adaptation" in metrics else {}
            record("accuracy", {f"{recipe}/{corpus}": kept})
            print(recipe, corpus, metrics["protocol"], metrics["scores"], flush=True)


if __name__ == "__main__":
    main()
