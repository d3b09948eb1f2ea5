"""The personality advantage metric (Dorochowicz, Kurowski and Kostek, Electronics 9(12):2016), and its classes."""

import numpy as np
import pandas as pd

PERCENTILES = (33, 67)
COUNTS = ["extraverts_liked", "extraverts", "introverts_liked", "introverts"]


def advantage(counts: pd.DataFrame) -> pd.Series:
    """Each excerpt's PAM: the share of the extraverts who liked it, less that of the introverts.

    It is computed as one fraction, so that equal scores are equal floats and fall in one class.
    """
    above = counts["extraverts_liked"] * counts["introverts"] - counts["introverts_liked"] * counts["extraverts"]
    return above / (counts["extraverts"] * counts["introverts"])


def thresholds(pam: pd.Series) -> np.ndarray:
    """The 33rd and 67th percentiles, interpolated linearly."""
    return np.percentile(pam, PERCENTILES)


def classes(pam: pd.Series) -> np.ndarray:
    """I below the lower threshold, E above the upper one, and N from one to the other."""
    low, high = thresholds(pam)
    return np.select([pam < low, pam > high], ["I", "E"], "N")
