import os
import subprocess
import sys


def test_redirected_output_is_utf_8_whatever_the_code_page(tmp_path, write_audio):
    for label in ("রাগ", "দুঃখ"):
        write_audio(tmp_path / "clips" / label / "১.wav")
    windows = os.environ | {"PYTHONIOENCODING": "cp1252"}
    checked, missing = (
        subprocess.run([sys.executable, "-m", "mejaj", *words], env=windows, capture_output=True)
        for words in (["check", "--data", tmp_path / "clips"], ["list", "রাগ"])
    )
    assert "দুঃখ" in checked.stdout.decode(), checked.stderr.decode()
    assert "Nothing is named 'রাগ'" in missing.stderr.decode()
