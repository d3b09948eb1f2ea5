"""From speakers' attributes or words to their five traits, from -100 to 100. A speaker who cannot be rated has NaN."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import pandas as pd

from mejaj.core.task import TRAITS
from mejaj.dialog.llm.asking import Asker
from mejaj.dialog.llm.prompts import SCORES, personality_question
from mejaj.dialog.rating.classifiers import TextClassifier, baseline_traits
from mejaj.dialog.rating.table1 import contributions
from mejaj.dialog.records import spoken
from mejaj.dialog.settings import Baseline
from mejaj.dialog.turns.attributes import Norm, Speaker


def _table(speakers: Sequence[Speaker], rater: str, scores: Sequence[Mapping[str, float]]) -> pd.DataFrame:
    names = pd.DataFrame({"call": [one.call for one in speakers], "speaker": [one.name for one in speakers]})
    return names.assign(rater=rater).join(pd.DataFrame(list(scores), columns=list(TRAITS), dtype=float))


def explain(speakers: Sequence[Speaker], norms: Mapping[str, Norm], use: Sequence[str]) -> list[pd.DataFrame]:
    """For each speaker, what each attribute adds to Table 1's rating. Someone who says nothing is not rated."""
    return [contributions(speaker.attributes, norms, use if speaker.responses else ()) for speaker in speakers]


def by_table(speakers: Sequence[Speaker], norms: Mapping[str, Norm], use: Sequence[str]) -> pd.DataFrame:
    """The ratings that Table 1's weights give."""
    return _table(speakers, "table1", [parts.sum(min_count=1).to_dict() for parts in explain(speakers, norms, use)])


def by_llm(
    speakers: Sequence[Speaker], norms: Mapping[str, Norm], use: Sequence[str], asker: Asker, count: int
) -> pd.DataFrame:
    """The mean of an LLM's `count` answers. Only valid ones count, and the column `answers` says how many."""
    questions = [personality_question(speaker, norms, use) if speaker.responses else None for speaker in speakers]
    replies = iter(asker([replace(one, number=number) for one in questions if one for number in range(count)]))
    answers = [[answer for _ in range(count if one else 0) if (answer := next(replies))] for one in questions]
    scores = [
        {trait: sum(SCORES[answer[trait]] for answer in own) / len(own) for trait in TRAITS} if own else {}
        for own in answers
    ]
    return _table(speakers, f"llm:{asker.settings.model}", scores).assign(answers=[len(own) for own in answers])


def by_text(speakers: Sequence[Speaker], name: str, settings: Baseline, classifier: TextClassifier) -> pd.DataFrame:
    """A text baseline's ratings."""
    texts = [[text for response in speaker.responses if (text := spoken(response.text))] for speaker in speakers]
    scores = [baseline_traits(classifier, settings, own) if own else {} for own in texts]
    return _table(speakers, f"{name}:{settings.model}", scores)
