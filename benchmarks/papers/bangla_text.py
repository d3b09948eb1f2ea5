"""`distilro` on the test set of Rudra et al.: python -m benchmarks.papers.bangla_text FOLDER_OF_TRAIN_AND_TEST"""

import argparse
import json
import tempfile
from pathlib import Path

from benchmarks.recording import mejaj, record


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--out", type=Path, help="keep the run in this new folder")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        out = options.out or Path(temporary)
        mejaj("train", "distilro", "--data", f"rudra:{options.data}", "--out", out, "split=given")
        metrics = json.loads((out / "metrics.json").read_text())
    kept = ("protocol", "clips", "scores", "intervals", "baseline", "members", "curves")
    record("bangla_text", {"distilro": {key: metrics[key] for key in kept}})
    print(metrics["scores"], metrics["members"])


if __name__ == "__main__":
    main()
