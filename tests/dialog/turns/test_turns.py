import math
import random
from collections import Counter

import pytest

from mejaj.dialog.rating.table1 import WEIGHTS, contributions
from mejaj.dialog.records import COGNITIVE, EMOTIVE, FAILED, INTERJECTION, TURN, UNLABELLED, Dialog, Span, Word, spoken
from mejaj.dialog.turns import lexicon
from mejaj.dialog.turns.attributes import PAPER_NORMS, Speaker, choose_norms, group_of, measure
from mejaj.dialog.turns.responses import find_responses, with_laughs


def words(*entries):
    return [Word(*entry) for entry in entries]


def random_words(generator, name):
    """Times on a coarse grid, so that ties and touching ends are common."""
    time, made = 0, []
    for number in range(generator.randrange(25)):
        start = time + generator.choice([0, 0, 1, 7, 8, 20])
        time = start + generator.choice([0, 1, 3, 7, 30])
        made.append(Word(start / 10, time / 10, generator.choice(["yeah", f"{name}{number}"])))
    return made


@pytest.mark.parametrize("seed", range(5))
def test_no_word_is_lost_or_doubled_and_swapping_the_channels_swaps_the_speakers(seed):
    generator = random.Random(seed)
    for _ in range(100):
        sides = [random_words(generator, name) for name in "ab"]
        responses, swapped = find_responses(sides), find_responses(sides[::-1])
        for side in (0, 1):
            own = [one for one in responses if one.speaker == side]
            assert [word for one in own for word in one.words] == sides[side]
            other = [one for one in swapped if one.speaker != side]
            assert [(one.words, one.type) for one in own] == [(one.words, one.type) for one in other]
        for one in responses:
            hosts = [
                host
                for host in responses
                if host.speaker != one.speaker and host.start <= one.start and one.end <= host.end
                if host.seconds > one.seconds
            ]
            assert hosts == ([one.host] if one.host else []) and all(host.is_turn for host in hosts)


def test_a_gap_of_exactly_700_ms_joins_and_a_longer_one_does_not():
    responses = find_responses([words((0, 1.0, "a"), (1.7, 2, "b"), (2.71, 3, "c")), []])
    assert [one.text for one in responses] == ["a b", "c"]


@pytest.mark.parametrize(
    ("second", "expected"),
    [
        ([(1, 1.2, "yeah")], UNLABELLED),
        ([(3, 4, "but")], UNLABELLED),
        ([(3.3, 6, "but listen")], INTERJECTION),
        ([(3.4, 6, "but listen")], TURN),
        ([(3, 3.6, "yeah"), (3.8, 6, "but listen")], TURN),
        ([(0, 4, "at once")], TURN),
    ],
)
def test_overlaps(second, expected):
    assert [one.type for one in find_responses([words((0, 4, "a story")), words(*second)])] == [TURN, expected]


def test_the_three_laughter_tokens():
    said = words((1, 1.2, "come"), (1.3, 1.5, "on"), (2, 2.4, "hi"), (7.1, 7.6, "Hahaha!"))
    marked = with_laughs(said, [Span(0.9, 1.6), Span(4, 5), Span(7, 8)])
    assert " ".join(word.text for word in marked) == "[StartLaugh] come on [EndLaugh] hi [Laughter] [Laughter]"
    assert marked[3] == (4, 4.01, "[Laughter]")


def test_laughs_never_lose_a_word():
    generator = random.Random(0)
    for _ in range(200):
        said = random_words(generator, "a")
        laughs = [Span(word.start, word.end) for word in random_words(generator, "")]
        text = " ".join(word.text for word in with_laughs(said, laughs))
        assert spoken(text).split() == [word.text for word in said]
        assert text.count("[Laughter]") + text.count("[StartLaugh]") == len(laughs)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Mmm-hmm.", COGNITIVE),
        ("Ohh, I see, OK", COGNITIVE),
        ("The lake, right.", COGNITIVE),
        ("Oh no!", EMOTIVE),
        ("Yeah, that\u2019s terrible", EMOTIVE),
        ("[Laughter]", EMOTIVE),
        ("Um, well", FAILED),
        ("Yeah, but did you", FAILED),
    ],
)
def test_the_lexicon(text, expected):
    assert lexicon.classify(text, "we went to the lake") == expected


def test_attributes_count_each_speakers_own_responses():
    first = words((0, 20, "a [Laughter] story"), (35, 36, "but"), (50, 60, "the end"))
    responses = find_responses([first, words((5, 6, "wow"), (10, 11, "yes"), (15, 16, "yes"), (19, 49, "my turn"))])
    for one in responses:
        one.type = lexicon.classify(one.text, "") if one.host else one.type
        one.emotion = "joy" if one.start else "fear"
    assert Counter(one.type for one in responses) == {TURN: 2, INTERJECTION: 1, EMOTIVE: 1, COGNITIVE: 2, FAILED: 1}
    ann, bob = (measure(Dialog("c", ("ann", "bob"), responses, [[], []]), side).attributes for side in (0, 1))
    assert [ann[name] for name in PAPER_NORMS] == pytest.approx([2, 15, 60 / 31, 0, 0, 1])
    assert [bob[name] for name in PAPER_NORMS] == pytest.approx([1, 30, 0, 2, 4, 1])
    assert (ann["emotion_joy"], bob["emotion_joy"]) == (0.5, 1) and math.isnan(ann["sentiment_neutral"])


@pytest.mark.parametrize(
    ("name", "cuts", "low", "high"),
    [
        ("turns_per_minute", (4.257, 5.299, 9.467, 10.509), "Few", "Many"),
        ("seconds_per_turn", (1.408, 2.05, 4.617, 5.259), "Short", "Long"),
    ],
)
def test_groups_change_at_the_papers_cuts(name, cuts, low, high):
    groups = [f"Very {low}", low, "Normal", high, f"Very {high}"]
    assert [group_of(name, cut - 0.002, PAPER_NORMS[name]) for cut in cuts] == groups[:-1]
    assert [group_of(name, cut + 0.002, PAPER_NORMS[name]) for cut in cuts] == groups[1:]


def test_a_large_corpus_has_its_own_norms():
    speakers = [
        Speaker("c", "s", [None], dict.fromkeys(PAPER_NORMS, 0.0) | {"turns_per_minute": n}, []) for n in range(41)
    ]
    source, norms = choose_norms(speakers, "auto")
    assert source == "corpus" and norms["turns_per_minute"] == (20, 20)
    assert norms["laughs_per_minute"] == (0, PAPER_NORMS["laughs_per_minute"].iqr)
    assert choose_norms(speakers[:10], "auto") == choose_norms(speakers, "paper") == ("paper", PAPER_NORMS)


def test_table_1_and_its_rater():
    assert WEIGHTS.abs().sum().tolist() == [700, 690, 865, 828, 495]
    assert WEIGHTS.sum().tolist() == [152, 94, 427, 92, 211]
    values = dict.fromkeys(WEIGHTS.index, 0.0) | {name: norm.mean for name, norm in PAPER_NORMS.items()}
    values |= {"turns_per_minute": 99, "emotion_joy": 0.5, "emotion_anger": 0.5}
    rated = contributions(values, PAPER_NORMS, ["basics", "emotion"]).sum()
    assert rated["extraversion"] == pytest.approx((74 / 6 + (65 - 30) / 2) / 2)
