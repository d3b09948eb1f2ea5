import numpy as np
import pytest
from scipy import stats
from sklearn import metrics

from mejaj.evaluation.scores.metrics import intervals, overall, statistics, sums_by


def scores(kind, truth, given):
    return {name: float(value) for name, value in overall(kind, statistics(kind, truth, given).sum(0)).items()}


@pytest.mark.filterwarnings("ignore:y_pred contains classes")
@pytest.mark.parametrize("seed", range(5))
def test_scores_equal_scikit_learns(seed):
    random = np.random.default_rng(seed)
    given, truth = random.random((60, 5)), random.integers(4, size=60)
    guess = given.argmax(1)
    assert scores("classes", truth, given) == pytest.approx(
        {
            "uar": metrics.balanced_accuracy_score(truth, guess),
            "accuracy": metrics.accuracy_score(truth, guess),
            "macro_f1": metrics.f1_score(truth, guess, average="macro"),
        }
    )
    flags = random.random((60, 5)) > 0.7
    assert scores("multilabel", flags * 1.0, given) == pytest.approx(
        {
            "macro_f1": metrics.f1_score(flags, given > 0.5, average="macro"),
            "uar": np.mean([metrics.balanced_accuracy_score(flags[:, i], given[:, i] > 0.5) for i in range(5)]),
            "accuracy": 1 - metrics.hamming_loss(flags, given > 0.5),
        }
    )
    x, y = 1e4 + given + random.normal(0.2, 0.3, given.shape), 1e4 + given
    covariance = ((x - x.mean(0)) * (y - y.mean(0))).mean(0)
    assert scores("regression", x, y) == pytest.approx(
        {
            "pearson": stats.pearsonr(x, y).statistic.mean(),
            "ccc": np.mean(2 * covariance / (x.var(0) + y.var(0) + (x.mean(0) - y.mean(0)) ** 2)),
            "mae": metrics.mean_absolute_error(x, y),
            "rmse": metrics.root_mean_squared_error(x, y),
        }
    )


def test_a_constant_answer_correlates_with_nothing():
    found = scores("regression", np.random.default_rng(0).random((50, 1)), np.full((50, 1), 0.123))
    assert found["pearson"] == found["ccc"] == 0


def test_intervals_are_wide_when_errors_belong_to_speakers():
    speakers, truth = np.arange(1000) // 100, np.arange(1000) % 2
    terms = statistics("classes", truth, np.eye(2)[np.where(speakers < 7, truth, 1 - truth)])
    by_speaker, by_clip = (intervals("classes", sums, 0)["uar"] for sums in (sums_by(speakers, terms)[1], terms))
    assert by_speaker[0] <= 0.5 < by_clip[0] < 0.7 < by_clip[1] < 0.9 <= by_speaker[1]
    assert np.diff(by_clip) == pytest.approx(2 * 1.96 * (0.21 / 1000) ** 0.5, rel=0.15)


def test_an_interval_on_three_speakers_is_students():
    hits = np.arange(300) % 100 < np.repeat([60, 65, 70], 100)
    sums = sums_by(np.arange(300) // 100, statistics("classes", np.zeros(300, int), np.eye(2)[1 - hits]))[1]
    reach = 4.303 * 0.05 / 3**0.5
    assert intervals("classes", sums, 0)["accuracy"] == pytest.approx([0.65 - reach, 0.65 + reach], abs=0.01)
