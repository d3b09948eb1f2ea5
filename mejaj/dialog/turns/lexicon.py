"""Step 5 without an LLM: English backchannels by their words."""

import re

from mejaj.dialog.records import COGNITIVE, EMOTIVE, FAILED, spoken

_FEELING = """
    wow, whoa, woah, ooh, ah no, aw, oh no, oh dear, oh wow, oh man, oh boy, oh my, oh really, really, my god, god,
    my gosh, gosh, my goodness, goodness, geez, jeez, jesus, no way, no kidding, you're kidding, seriously, ugh, ew,
    yuck, ouch, oof, oops, yikes, yay, damn, dear me, great, nice, cool, awesome, amazing, wonderful, lovely,
    brilliant, fantastic, excellent, beautiful, funny, hilarious, crazy, terrible, awful, horrible, sad, a shame,
    too bad, poor you, bless you, sorry to hear, glad to hear, good for you, well done, congratulations, thank god,
    ha, haha, hehe
"""
_FOLLOWING = """
    ok, okay, o k, kay, mkay, yeah, yea, yah, ya, yes, yep, yup, aye, no, nope, nah, mm, hm, mhm, mm hm, uh huh, um
    hum, uhum, huh, aha, ah, oh, right, alright, all right, sure, fine, good, perfect, i see, i know, i understand,
    i agree, i get it, i hear you, i bet, i guess, i think so, got it, gotcha, got you, understood, exactly,
    absolutely, definitely, certainly, totally, indeed, of course, true, correct, fair enough, makes sense,
    interesting, me too, no problem, no worries, not at all, thanks, thank you, cheers
"""
# These say nothing alone, and do not stop the words around them from being a backchannel.
_FILLING = """
    um, uh, er, erm, well, so, and, like, then, that, that's, it's, it, is, sounds, very, pretty, much, quite, how,
    i'm
"""

_LONGEST_PHRASE = 3
_LONGEST_ECHO = 3


def _tokens(text: str) -> list[str]:
    """Lower-case words without drawn-out letters, so that `Mmm-hmm` and `ohh` need no entries of their own."""
    plain = re.sub("['\u2019]", "", spoken(text).lower())
    return re.findall(r"\w+", re.sub(r"([^\Wo])\1+|(o)o{2,}", r"\1\2", plain))


_KINDS = {
    tuple(_tokens(phrase)): kind
    for kind, phrases in ((EMOTIVE, _FEELING), (COGNITIVE, _FOLLOWING), (None, _FILLING))
    for phrase in phrases.split(",")
}


def _read(text: str) -> tuple[set[str | None], list[str]]:
    """The kinds of the phrases in a text, taking the longest first, and the words that are in none."""
    tokens, kinds, rest, place = _tokens(text), set(), [], 0
    while place < len(tokens):
        phrases = (tuple(tokens[place : place + size]) for size in range(_LONGEST_PHRASE, 0, -1))
        if phrase := next((phrase for phrase in phrases if phrase in _KINDS), ()):
            kinds.add(_KINDS[phrase])
        else:
            rest.append(tokens[place])
        place += len(phrase) or 1
    return kinds, rest


def is_backchannel(text: str) -> bool:
    """Whether a text is a common backchannel or a laugh, and no more."""
    kinds, rest = _read(text)
    return not rest and kinds != {None}


def classify(text: str, host: str) -> str:
    """The type of a response that lies within `host`. Saying a few of the host's words back shows understanding."""
    kinds, rest = _read(text)
    if rest:
        echo = len(rest) <= _LONGEST_ECHO and COGNITIVE in kinds and set(rest) <= set(_tokens(host))
        return COGNITIVE if echo else FAILED
    if EMOTIVE in kinds or spoken(text) != text:
        return EMOTIVE
    return COGNITIVE if COGNITIVE in kinds else FAILED
