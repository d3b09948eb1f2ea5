import shutil
from pathlib import Path

import pandas as pd
import pytest
import torch

import mejaj
from mejaj.zoo.selection import most_informative

SPEAKER = r"speaker=^s(\d)"


@pytest.mark.parametrize("seed", range(3))
def test_the_choice_covers_the_kinds_of_clips_that_have_no_label_yet(seed):
    torch.manual_seed(seed)
    kinds = torch.arange(5).repeat_interleave(torch.tensor([60, 20, 8, 6, 6]))
    centres = torch.randn(5, 200)
    features = centres[kinds] + 0.3 * torch.randn(100, 200)
    scores, nobody = features @ centres[:3].T, torch.zeros(100, dtype=torch.long)
    assert set(kinds[most_informative(features, scores, nobody, 8)].tolist()) == set(range(5))
    assert set(kinds[most_informative(features, scores, nobody, 3, range(0, 80, 4))].tolist()) == {2, 3, 4}
    speakers = (torch.arange(100) - 70).clamp(min=0) // 3
    assert speakers[most_informative(features, scores, speakers, 10)].bincount().max() <= 2
    assert sorted(most_informative(features * 0, scores * 0, speakers, 99, [7])) == [*range(7), *range(8, 100)]


@pytest.fixture
def source(clips, quick, tmp_path):
    return mejaj.train("demo", clips, tmp_path / "source", **quick, split="holdout", speaker=SPEAKER[8:]).path


def test_the_table_trains_once_it_is_filled_and_the_next_has_other_clips(cli, source, spoken, write_audio):
    Path("=new").mkdir()
    for path in spoken.glob("*/*.wav"):
        shutil.copy(path, f"=new/{path.stem}_{path.parent.name}.wav")
    shutil.copy("=new/s1_1_sad.wav", "=new/s1_9_sad.wav")
    Path("=new/s1_8_broken.wav").write_text("no audio")
    status, _, messages = cli("suggest", source, "=new", SPEAKER, "count=12")
    assert status == 0
    assert "s1_8_broken.wav" in messages
    assert "12 of 24" in messages
    table = pd.read_csv("to_label.csv")
    assert list(table) == ["audio", "speaker", "label"]
    assert table["audio"].str.startswith("./=new/").all()
    assert table["speaker"].nunique() == 4
    assert "label is empty" in cli("finetune", source, "--data", "to_label.csv")[2]
    table.assign(label=table["audio"].str.extract(r"_([a-z]+)\.")).to_csv("to_label.csv", index=False)
    assert "never overwritten" in cli("suggest", source, "=new")[2]

    tuned = mejaj.finetune(source, "to_label.csv", "tuned", folds=2).model
    rest = mejaj.suggest(tuned, "=new", "more.csv")
    assert len(rest) == 12
    assert not set(rest) & {Path(path).name for path in table["audio"]}

    pd.DataFrame({"audio": "=new/s1_1_sad.wav", "start": [0, 0.5], "end": [0.5, 1], "label": "x"}).to_csv("parts.csv")
    mejaj.suggest(source, "parts.csv", "of_parts.csv")
    parts = pd.read_csv("of_parts.csv")
    assert (sorted(parts["end"]), parts["label"].count()) == ([0.5, 1], 0)
