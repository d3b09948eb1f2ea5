import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import mejaj
from mejaj.evaluation.reports.music import anova
from mejaj.evaluation.scores.metrics import statistics
from mejaj.evaluation.scores.significance import fold_tests, holm, paired_tests


def test_holms_steps():
    assert holm([0.04, 0.01, 0.03, 0.5]).tolist() == pytest.approx([0.09, 0.04, 0.09, 0.5])


def test_the_tests_on_folds_equal_their_formulas():
    found = fold_tests([np.array(scores) for scores in ([1.0, 2, 3], [4.0, 5, 6], [7.0, 9, 11])], "none")
    # Rank sums 6, 15 and 24; means 2, 5 and 9; distances from the medians (1, 0, 1) twice and (2, 0, 2).
    assert found["kruskal"] == pytest.approx({"statistic": 12 / 90 * 837 / 3 - 30, "p": np.exp(-7.2 / 2)})
    assert found["anova"]["statistic"] == pytest.approx((74 / 2) / (12 / 6))
    assert found["levene"]["statistic"] == pytest.approx((8 / 9 / 2) / (4 / 6))
    assert found["shapiro"][0]["statistic"] == pytest.approx(1)
    assert found["omnibus"] == "anova"
    near, far = (2 * stats.norm.sf(gap / np.sqrt(9 * 10 / 12 * 2 / 3)) for gap in (3, 6))
    assert found["dunn"][0] == pytest.approx([1, near, far])
    corrected = fold_tests([np.array(scores) for scores in ([1.0, 1, 1], [4.0, 5, 6], [7.0, 9, 11])], "holm")
    assert corrected["omnibus"] == "kruskal"
    tied = 2 * stats.norm.sf(6 / np.sqrt((9 * 10 / 12 - 24 / 96) * 2 / 3))
    assert corrected["dunn"][0][2] == pytest.approx(3 * tied)


def test_the_anova_by_genre_equals_its_formula_and_passes_over_constants():
    values = np.array([[1, 2, 3, 4, 5, 6, 7, 9, 11], [1] * 9]).T
    (found,) = anova(values, np.repeat(list("abc"), 3))
    assert (found["f"], found["degrees"], found["share"]) == (pytest.approx(18.5), (2, 6), pytest.approx(74 / 86))


def sums(*hits):
    truth = np.zeros(len(hits[0]), int)
    return np.stack([statistics("classes", truth, np.eye(2)[1 - np.array(own, int)]) for own in hits], axis=1)


@pytest.mark.parametrize(("units", "tolerance"), [(10, 1e-9), (60, 0.01)])
def test_with_one_clip_to_a_unit_the_paired_test_is_the_sign_test(units, tolerance):
    first, second = [1] * 7 + [0] + [1] * (units - 8), [0] * 7 + [1] * (units - 7)
    (found,) = paired_tests("classes", "accuracy", sums(first, second))
    assert found["difference"] == pytest.approx(6 / units)
    assert found["p"] == pytest.approx(2 * (1 + 8) / 2**8, abs=tolerance)


def write_run(folder, hits, repeats=1, unit="speaker", ids="clip"):
    """Twelve speakers or songs of ten clips, in four folds."""
    places = np.arange(120)
    labels = np.array(["=a", "b"])
    rows = pd.DataFrame({"id": [f"{ids}{place}" for place in places], "fold": places // 30, "speaker": ""})
    rows = rows.assign(label=labels[places % 2], prediction=labels[(places + 1 - hits) % 2]).replace("=a", "'=a")
    rows["speaker" if unit == "speaker" else "unit"] = places // 10
    folder.mkdir()
    pd.concat([rows.assign(repeat=repeat) for repeat in range(repeats)]).to_csv(folder / "predictions.csv", index=False)
    metrics = {"task": "classes", "labels": list(labels), "protocol": "4 folds"}
    (folder / "metrics.json").write_text(json.dumps(metrics | {"resampled": {"unit": unit, "count": 12}}))
    return folder


@pytest.mark.parametrize("unit", ["speaker", "song"])
def test_repeats_sway_the_tests_on_folds_but_not_the_verdict(tmp_path, unit):
    better, worse = np.ones(120, int), (np.arange(120) % 30 >= 10).astype(int)
    once, often = (
        mejaj.compare(write_run(tmp_path / f"a{n}", better, n, unit), write_run(tmp_path / f"b{n}", worse, n, unit))
        for n in (1, 10)
    )
    assert often.fold_tests["kruskal"]["p"] < 1e-6
    assert once.pairs[0]["p"] == often.pairs[0]["p"] == 2 / 2**4  # They differ on four units.
    assert often.verdict == f"No winner in UAR. By a paired test on 12 {unit}s, a10 cannot be told from b10."


def test_a_tie_has_no_winner_in_either_order(tmp_path):
    runs = [write_run(tmp_path / name, np.arange(120) % 3 // 2) for name in "ab"]
    for found in (mejaj.compare(runs), mejaj.compare(runs[::-1])):
        assert found.best is None and found.verdict.startswith("No winner") and not found.notes[1:]
        assert "best" not in [cell for row in found.score_rows() for cell in row]


def test_runs_that_were_split_differently_say_so_and_a_leaky_one_does_not_win(tmp_path):
    fair = write_run(tmp_path / "fair", np.arange(120) % 2)
    other, leaky = (write_run(tmp_path / name, np.ones(120, int)) for name in ("other", "leaky"))
    table = pd.read_csv(other / "predictions.csv")
    table.assign(fold=table["speaker"] % 4).to_csv(other / "predictions.csv", index=False)
    found = mejaj.compare(fair, other)
    assert found.best == "other" and "split differently (their folds" in " ".join(found.notes)
    metrics = leaky / "metrics.json"
    metrics.write_text(metrics.read_text().replace("4 folds", "random split, speakers shared"))
    found = mejaj.compare(fair, leaky)
    assert found.best is None and found.verdict.startswith("No winner: the runs were split differently, and leaky")


def test_the_command_names_the_better_run_and_keeps_names_as_text(tmp_path, cli):
    runs = [
        write_run(tmp_path / name, hits) for name, hits in {"<b>": np.ones(120, int), "y": np.arange(120) % 2}.items()
    ]
    status, printed, _ = cli("compare", *runs, "--out", tmp_path / "out")
    assert (status, "it is better than y" in printed, "Dunn, Holm's correction" in printed) == (0, True, True)
    assert "&lt;b&gt; has the best UAR" in (tmp_path / "out" / "report.html").read_text()
    assert json.loads((tmp_path / "out" / "comparison.json").read_text())["pairs"][0]["difference"] == 0.5


def test_runs_that_cannot_be_paired_are_refused(tmp_path):
    hits = np.ones(120, int)
    first, other, relabelled = (write_run(tmp_path / name, hits, ids=ids) for name, ids in ["ax", "by", "cx"])
    table = relabelled / "predictions.csv"
    pd.read_csv(table).assign(label="b").to_csv(table, index=False)
    faults = {
        "two runs": [first],
        "given twice": [first, first],
        "does not exist": [first, tmp_path / "none"],
        "share no held-out clip": [first, other],
        "other true labels": [first, relabelled],
    }
    for message, runs in faults.items():
        with pytest.raises(mejaj.MejajError, match=message):
            mejaj.compare(runs)
