import json

import pytest

from mejaj.dialog.inputs.calls import find_calls
from mejaj.dialog.inputs.transcripts import read_transcript


def word(text, start, speaker=None):
    return {"word": text, "start": start, "end": start + 0.5} | ({"speaker": speaker} if speaker else {})


def test_each_of_whisperxs_words_goes_to_its_own_speaker(tmp_path, capsys):
    words = [word("card", 0, "A"), word("it's", 1, "B"), {"word": "4417"}, word("thanks", 3, "A")]
    segments = [
        {"start": 0, "end": 4, "speaker": "A", "words": words},
        {"start": 5, "end": 6, "words": [word("ok", 5)]},
    ]
    (tmp_path / "a.json").write_text(json.dumps({"segments": segments}))
    (call,) = find_calls([tmp_path / "a.json"]).calls
    assert call.speakers == ("A", "B")
    assert call.words == ([(0, 0.5, "card"), (3, 3.5, "thanks")], [(1, 1.5, "it's"), (1.5, 1.5, "4417")])
    assert "1 text(s) have no speaker and are left out, the first at 5 s" in capsys.readouterr().err


@pytest.mark.parametrize(
    "text",
    [
        'Utterance,Speaker,Dialogue_ID,StartTime,EndTime\nHi,Ann,7,"0:01:01,500","00:01:02,000"\nYo,Bob,7,65,66',
        'call\tSpkrID\tonset\tduration\ttext\n7\tAnn\t61.5\t0.5\t"Hi\n7\tBob\t65\t1\tYo\n7\tUnknown\t70\t1\tHm',
    ],
)
def test_a_transcript_has_the_names_and_times_of_any_table(tmp_path, text):
    (tmp_path / "a.csv").write_text(text, encoding="utf-16")
    assert read_transcript(tmp_path / "a.csv") == {"7": {"Ann": [(61.5, 62, "Hi")], "Bob": [(65, 66, "Yo")]}}
