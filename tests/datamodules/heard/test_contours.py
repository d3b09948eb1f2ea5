import numpy as np
import pytest
import soundfile
from scipy.signal import resample_poly

from mejaj.datamodules.files.audio.decoding import Clip
from mejaj.datamodules.heard.contours import find_again
from mejaj.datamodules.heard.known import _catalogue
from mejaj.datamodules.manifest.scanning import scan


@pytest.mark.parametrize("seed", range(3))
def test_speech_is_known_in_any_form_and_other_speech_is_not(speech, write_audio, tmp_path, seed):
    random = np.random.default_rng(seed)
    takes = [speech(3, 120, 10 * seed + take) for take in range(5)]
    files = [str(write_audio(tmp_path / f"{take}.wav", samples / 2)) for take, samples in enumerate(takes)]
    soundfile.write(tmp_path / "a.mp3", takes[0] / 20, 16_000)
    start = random.uniform(0, 1.5)
    forms = [
        Clip(str(tmp_path / "a.mp3")),
        Clip(str(write_audio(tmp_path / "b.flac", resample_poly(takes[1] / 2, 441, 160), 44_100))),
        Clip(files[2], start, start + 1.5),
        Clip(str(write_audio(tmp_path / "c.wav", np.concatenate([takes[3], np.zeros(777), takes[0]]) / 2))),
        Clip(files[4]),
    ]
    known, given = ([own.contour for own in scan(clips)] for clips in ([Clip(file) for file in files[:3]], forms))
    assert find_again(given, known).tolist() == [0, 1, 2, 0, -1]


def test_tones_of_one_shape_are_not_taken_for_each_other(write_audio, tmp_path):
    time = np.arange(32_000) / 16_000
    tones = [np.sin(2 * np.pi * pitch * time) * (1.1 + np.sin(25 * time)) / 4 for pitch in (200, 300)]
    one, other = scan([Clip(str(write_audio(tmp_path / f"{place}.wav", tone))) for place, tone in enumerate(tones)])
    assert find_again([one.contour], [other.contour]).tolist() == [-1]


def test_the_catalogue_tells_apart_speakers_who_say_the_same_sentences():
    german = [hearing.contours for hearing in _catalogue() if hearing.corpus == "emodb"]
    assert (len(german), sum(bool(hearing.contours) for hearing in _catalogue())) == (10, 44)
    first, second = sum(german[:5], ()), sum(german[5:], ())
    assert (find_again(first, second) < 0).all()
    assert (find_again([contour[9:] for contour in first], second + first) >= len(second)).mean() > 0.95
