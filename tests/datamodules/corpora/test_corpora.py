import hashlib
import http.server
import io
import threading
import zipfile
from dataclasses import replace

import pytest

from mejaj.core.components.corpora import CORPORA
from mejaj.core.errors import DataError
from mejaj.core.schema import SplitOptions
from mejaj.datamodules import load_corpus, make_split, read_data


@pytest.mark.parametrize(
    ("corpus", "name", "label", "speaker"),
    [
        ("ravdess", "Actor_02/03-01-03-02-01-01-02.wav", "happy", "02"),
        ("ravdess", "03-01-06-01-02-02-11.flac", "fear", "11"),
        ("banglaser", "Actor 02/03-01-03-02-03-03-02.wav", "angry", "02"),
        ("banglaser", "Actor 15/01-01-04-02-03-01-16.wav", "surprise", "15"),
        ("banglaser", "03-01-05-01-01-01-34.wav", "neutral", "34"),
        ("crema-d", "1001_DFA_ANG_XX.wav", "angry", "1001"),
        ("crema-d", "1040_ITH_SAD_X.wav", "sad", "1040"),
        ("emodb", "wav/16b10Lb.wav", "bored", "16"),
        ("subesco", "F_02_MONIKA_S_1_NEUTRAL_5.wav", "neutral", "F02"),
        ("subesco", "M_02_NIPUN_S_10_SURPRISE_3].wav", "surprise", "M02"),
    ],
)
def test_names_give_labels_and_speakers(tmp_path, write_audio, corpus, name, label, speaker):
    write_audio(tmp_path / "d" / name)
    row = read_data(f"{corpus}:{tmp_path / 'd'}").dataset[0]
    assert (row["id"], row["label"], row["speaker"]) == (name, label, speaker)


def test_ravdess_counts_a_mirrors_second_copy_once_and_refuses_banglaser(tmp_path, write_audio):
    for folder in ("Actor_01", "audio_speech_actors_01-24/Actor_01"):
        write_audio(tmp_path / "d" / folder / "03-01-01-01-01-01-01.wav")
    assert len(read_data(f"ravdess:{tmp_path / 'd'}").dataset) == 1
    write_audio(tmp_path / "d/Actor_01/03-01-01-01-03-03-01.wav")
    with pytest.raises(DataError, match="not named as in RAVDESS"):
        read_data(f"ravdess:{tmp_path / 'd'}")


def test_emobox_folds_test_its_speakers(tmp_path, write_audio):
    for actor in range(1, 25):
        for emotion in (1, 5):
            write_audio(tmp_path / f"d/Actor_{actor:02}/03-01-0{emotion}-01-01-01-{actor:02}.wav")
    corpus = load_corpus(f"ravdess:{tmp_path / 'd'}")
    split = make_split(corpus, SplitOptions(split="emobox"))
    assert len(split.folds) == 6
    assert set(corpus.column("speaker")[split.folds[1].test]) == {"04", "10", "12", "14"}


def test_sspnet_gives_the_listeners_mean(tmp_path, write_audio):
    folder = tmp_path / "d"
    write_audio(folder / "Audio_clips/cut_a.wav")
    (folder / "Metadata.csv").write_text("Clip_ID,Speaker_ID,Gender,Status\ncut_a,92,M,J\n")
    for listener, scores in enumerate(["2,-1,4,2,4", "1,2,3,-3,1"]):
        header = "Clip_ID,Extraversion,Agreeableness,Conscientiousness,Neuroticism,Openness"
        (folder / f"Score_00{listener}.csv").write_text(f"{header}\ncut_a,{scores}\n")
    corpus = load_corpus(f"sspnet:{folder}")
    assert corpus.task.labels[0] == "openness"
    assert corpus.targets.tolist() == [[2.5, 3.5, 1.5, 0.5, -0.5]]
    assert corpus.dataset["speaker"] == ["92"]


@pytest.fixture
def server(clips, monkeypatch):
    """Serves a miniature EMO-DB on loopback, and breaks the first connection half way."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for take in "abcdefgh":
            archive.write(clips / "sad/s1_1.wav", f"wav/03a01T{take}.wav")
        archive.writestr("../../escape.txt", "outside")
    content, starts = buffer.getvalue(), []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            starts.append(start := int(self.headers.get("Range", "bytes=0-")[6:-1]))
            self.send_response(206 if start else 200)
            self.send_header("Content-Length", str(len(content) - start))
            self.end_headers()
            self.wfile.write(content[start:] if len(starts) > 1 else content[: len(content) // 2])

        def log_message(self, *_):
            pass

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as httpd:
        threading.Thread(target=httpd.serve_forever, args=(0.01,)).start()
        source = f"http://127.0.0.1:{httpd.server_port}/emodb.zip"
        monkeypatch.setitem(
            CORPORA, "emodb", replace(CORPORA["emodb"], source=source, md5=hashlib.md5(content).hexdigest())
        )
        yield starts
        httpd.shutdown()


def test_a_download_resumes_stays_in_its_folder_and_happens_once(server, tmp_path):
    assert len(read_data("emodb").dataset) == len(read_data("emodb").dataset) == 8
    assert len(server) == 2
    assert server[1] > 0
    assert [path.parent.name for path in tmp_path.rglob("escape.txt")] == ["emodb"]


def test_a_download_with_the_wrong_checksum_is_not_kept(server, tmp_path, monkeypatch):
    monkeypatch.setitem(CORPORA, "emodb", replace(CORPORA["emodb"], md5="0" * 32))
    with pytest.raises(DataError, match="checksum"):
        read_data("emodb")
    assert not [path for path in tmp_path.rglob("*") if path.suffix in (".zip", ".wav")]


def test_a_corpus_that_may_not_be_downloaded_says_where_it_is():
    with pytest.raises(DataError, match="sspnet:PATH"):
        read_data("sspnet")
