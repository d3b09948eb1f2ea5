"""From raters' answers to trait scores, High and Low labels, and a table of clips to train on."""

import numpy as np
import pandas as pd

from mejaj.datamodules.ratings.questionnaire import Questionnaire


def keyed(key: Questionnaire, answers: pd.DataFrame, trait: str) -> pd.DataFrame:
    """A trait's answers as distances from the scale's middle, with reversed items turned over."""
    signs = key.signs[trait]
    return (answers[list(signs)] - key.middle) * list(signs.values())


def _offsets(key: Questionnaire, answers: pd.DataFrame) -> pd.DataFrame:
    """The mean keyed answer of each trait, where at least half of its items are answered."""
    parts = {trait: keyed(key, answers, trait) for trait in key.signs}
    return pd.DataFrame(
        {trait: part.mean(axis=1).where(2 * part.count(axis=1) >= part.shape[1]) for trait, part in parts.items()}
    )


def trait_scores(key: Questionnaire, answers: pd.DataFrame) -> pd.DataFrame:
    """Each rater's scores for each clip. A missing answer counts as the mean of the trait's other answers."""
    offsets = _offsets(key, answers)
    return pd.DataFrame({trait: key.to_score(trait, offsets[trait]).round(10) for trait in offsets})


def _flags(condition: pd.DataFrame, known: pd.DataFrame) -> pd.DataFrame:
    return condition.astype(float).where(known.notna())


def votes(key: Questionnaire, answers: pd.DataFrame) -> pd.DataFrame:
    """1 where a rater heard a trait as High by the key's rule, and 0 for Low, which includes a tie."""
    offsets = _offsets(key, answers)
    if key.rule == "difference":
        return _flags(offsets > 0, offsets)
    parts = {trait: keyed(key, answers, trait) for trait in key.signs}
    shares = pd.DataFrame({trait: _flags(part > 0, part).mean(axis=1) for trait, part in parts.items()})
    return _flags(shares > 0.5, offsets)


def _majority(flags: pd.DataFrame) -> pd.DataFrame:
    shares = flags.groupby("clip").mean()
    return _flags(shares > 0.5, shares).astype("Int64")


def _leading(values: pd.DataFrame) -> pd.Series:
    """Each row's largest column. Of equal ones, that with the lowest mean stands out most; any others join it by +."""
    ranked = (values.round(6) - 1e-7 * values.mean() / (1 + values.abs().max(axis=None))).round(12)
    largest = ranked.eq(ranked.max(axis=1), axis=0).to_numpy()
    return pd.Series(["+".join(values.columns[row]) or None for row in largest], values.index, dtype=object)


def clip_table(key: Questionnaire, answers: pd.DataFrame) -> pd.DataFrame:
    """One row for each clip, from answers indexed by clip and rater. docs/personality.md describes the columns."""
    scores = trait_scores(key, answers)
    means, offsets = scores.groupby("clip").mean(), _offsets(key, answers).groupby("clip").mean()
    poles = pd.concat([offsets.add_prefix("high "), -offsets.add_prefix("low ")], axis=1)
    listed = scores.round(4).map("{:g}, ".format).where(scores.notna(), "").astype(object).groupby("clip").sum()
    parts = [
        means,
        _majority(votes(key, answers)).add_suffix("_high"),
        _flags(offsets > 1e-9, offsets).astype("Int64").add_suffix("_above_middle"),
        _majority(_flags(scores > scores.groupby("rater").transform("mean") + 1e-9, scores)).add_suffix("_above_mean"),
        _leading(offsets).rename("dominant"),
        _leading(poles.where(poles > 1e-9)).rename("extreme"),
        answers.groupby("clip").size().rename("raters"),
        listed.map(lambda text: f"[{text.removesuffix(', ')}]").add_suffix("_ratings"),
        pd.DataFrame({f"{trait}_range": np.ptp(key.bounds(trait)) for trait in scores}, means.index),
        answers.groupby("clip").mean().add_prefix("item_"),
        _majority(_flags(answers > key.middle, answers)).add_prefix("item_").add_suffix("_high"),
    ]
    return pd.concat(parts, axis=1).rename_axis(columns=None)
