import datetime
import random

import pandas as pd
import pytest

from mejaj.core.times import parse_seconds


@pytest.mark.parametrize("seed", range(3))
def test_every_way_to_write_a_time_gives_its_seconds(seed):
    for ms in random.Random(seed).choices(range(10 ** (3 + 3 * seed)), k=100):
        minutes, seconds = ms // 60_000, ms % 60_000 / 1000
        clock = f"{minutes // 60:02}:{minutes % 60:02}:{seconds:06.3f}"
        forms = [f"{ms / 1000}", f"{ms / 1000:.9E}", f" {ms / 1000} s", f"{ms}ms", f"{minutes}:{seconds:06.3f}", clock]
        forms += [f"{minutes}m{seconds}s", f"PT{minutes}M{seconds}S", clock.replace(".", ",")]
        forms += [str(datetime.timedelta(milliseconds=ms)), str(pd.Timedelta(milliseconds=ms))]
        assert {parse_seconds(form) for form in forms} == {parse_seconds(str(ms), 0.001)} == {ms / 1000}


@pytest.mark.parametrize(
    "text",
    ["", "-1", "nan", "inf", "1e999", "1:75", "1:75:00", "0:01:02:15", "3 apples", "1,234.5", "2024-01-01", "1_0"],
)
def test_what_is_no_time(text):
    assert parse_seconds(text) is None
