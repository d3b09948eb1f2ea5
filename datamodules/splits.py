"""Dividing a corpus for scoring. Identical audio never stands on both sides, whatever the split."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from mejaj.core.components.corpora import CORPORA
from mejaj.core.errors import DataError, some
from mejaj.core.schema import SPLITS, SplitOptions
from mejaj.datamodules.leaving_out import by_value, class_notes, column_values, learnable
from mejaj.datamodules.manifest.corpus import Corpus
from mejaj.datamodules.manifest.names import side_of
from mejaj.datamodules.manifest.speakers import has_voices, speaker_advice


@dataclass(frozen=True)
class Fold:
    """Row numbers. `validation` is the part of `train` that the data itself sets aside for early stopping, if any."""

    train: np.ndarray
    test: np.ndarray
    validation: np.ndarray | None = None
    repeat: int = 0


@dataclass(frozen=True)
class Split:
    """Folds, and the name of the protocol that made them. Where no honest score can be had, there are none."""

    protocol: str
    folds: list[Fold]
    units: np.ndarray
    """A number for each row. Rows that share one also stay together in splits made inside a training fold."""
    notes: tuple[str, ...] = ()
    """Which rows are not scored, and how to get a score."""
    single: bool = False
    """Whether one test set was asked for, so that the model to keep is the one that is scored."""
    column: str | None = None
    """The metadata column whose values are left out in turn. A fold may then lack some classes."""


@dataclass(frozen=True)
class Unheard:
    """A mask of the `rows` that a trained model may be scored on, and what to `remark` on them or on their lack."""

    rows: np.ndarray
    notes: tuple[str, ...] = ()
    remark: str = ""


def _codes(values: np.ndarray | list[str]) -> np.ndarray:
    return np.unique(values, return_inverse=True)[1]


def _digests(corpus: Corpus) -> np.ndarray:
    return _codes([scan.digest for scan in corpus.scans])


def _joined(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Numbers that are equal for rows linked through either set of codes."""
    size = 2 * len(first)
    links = coo_array((np.ones(len(first)), (first, second + len(first))), shape=(size, size))
    return _codes(connected_components(links, directed=False)[1][first])


def natural_units(corpus: Corpus) -> tuple[str | None, np.ndarray]:
    """What the rows are kept together by (speaker, group, song or None), and each row's unit."""
    if (speakers := corpus.names("speaker")) is not None and len(set(speakers) - {""}) > 1:
        # Clips with no known speaker are not one person.
        own = np.where(speakers == "", len(speakers) + np.arange(len(speakers)), _codes(speakers))
        return "speaker", _joined(_codes(own), _digests(corpus))
    for name in ("group", "song"):
        if (values := corpus.column(name)) is not None and len(set(values)) > 1:
            return name, _joined(_codes(values), _digests(corpus))
    if not corpus.spoken:
        return None, _digests(corpus)
    # Parts of one recording share its voice and its room.
    files = _joined(_codes([clip.path for clip in corpus.clips]), _digests(corpus))
    return None, files if files.max() else _digests(corpus)


def assign(corpus: Corpus, rows: np.ndarray, units: np.ndarray, shares: list[float], seed: int) -> np.ndarray:
    """For each of `rows`, one of the parts whose sizes are `shares`, keeping units whole and classes in proportion.

    Units are taken from the largest, in a seeded order among equals, and each goes to the part that most lacks its
    classes. Unlike scikit-learn's splitters, this takes unequal shares and its result does not change with a version.
    """
    codes = _codes(units[rows])
    classes = corpus.targets[rows] if corpus.task.kind == "classes" else np.zeros(len(rows), int)
    counts = np.zeros((codes.max() + 1, classes.max() + 1))
    np.add.at(counts, (codes, classes), 1)
    portions = counts / counts.sum(0).clip(min=1)
    order = np.random.RandomState(seed).permutation(len(counts))
    order = order[np.argsort(-counts.sum(1)[order], kind="stable")]
    held = np.zeros((len(shares), counts.shape[1]))
    parts = np.empty(len(counts), int)
    for unit in order:
        fullness = np.round(held @ portions[unit] / shares, 12)
        parts[unit] = np.lexsort((held.sum(1) / shares, fullness))[0]
        held[parts[unit]] += portions[unit]
    return parts[codes]


def set_aside(corpus: Corpus, fold: Fold, units: np.ndarray, share: float, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """A fold's training rows divided into rows to fit on and rows to validate on."""
    if fold.validation is not None:
        return np.setdiff1d(fold.train, fold.validation), fold.validation
    held = assign(corpus, fold.train, units, [1 - share, share], seed) == 1
    if not held.any():
        raise DataError("Early stopping and fitted votes need two speakers in each training fold. Add speakers.")
    return fold.train[~held], fold.train[held]


def oversampled(corpus: Corpus, rows: np.ndarray) -> np.ndarray:
    """Some rows, with those of a corpus repeated by the square root of how much smaller it is than the largest."""
    if (names := corpus.column("corpus")) is None:
        return rows
    _, codes, counts = np.unique(names[rows], return_inverse=True, return_counts=True)
    return rows.repeat(np.sqrt(counts.max() / counts).round().astype(int)[codes])


def _from_parts(parts: np.ndarray, tested: np.ndarray | None = None, rows: np.ndarray | None = None) -> list[Fold]:
    """A fold for each part, which trains on the rest of `rows`. `parts` is of `tested`. Both are by default all."""
    tested = np.arange(len(parts)) if tested is None else tested
    tests = (tested[parts == part] for part in np.unique(parts))
    return [Fold(np.setdiff1d(tested if rows is None else rows, test), test) for test in tests]


def _sides(corpus: Corpus) -> np.ndarray:
    """Each row's side by the data's own split: train, validation, test, or None."""
    names = corpus.names("split")
    sides = {name: side_of(name) for name in (() if names is None else set(names))}
    return np.array([None] * len(corpus) if names is None else [sides[name] for name in names], dtype=object)


def trainable_rows(corpus: Corpus, options: SplitOptions) -> np.ndarray:
    """The rows that a model may learn from: unless a split is chosen, not those that the data marks as test."""
    if options.split != "auto":
        return np.arange(len(corpus))
    if not len(rows := np.flatnonzero(_sides(corpus) != "test")):
        raise DataError("The split column marks every row as test. To train on them all the same, add split=speaker.")
    return rows


def _by_sides(sides: np.ndarray, test: str, rows: np.ndarray) -> Fold:
    sides = sides[rows]
    validation = rows[sides == "validation"] if test == "test" and "validation" in sides else None
    return Fold(rows[sides != test], rows[sides == test], validation)


def _given(corpus: Corpus) -> list[Fold]:
    if (names := corpus.column("split")) is not None:
        sides = _sides(corpus)
        if strange := sorted({name for name, side in zip(names, sides, strict=True) if not side}):
            raise DataError(f"The split column holds {some(strange)}. Use train, validation and test.")
        test = "test" if "test" in sides else "validation"
        if "train" in sides and test in sides:
            return [_by_sides(sides, test, np.arange(len(corpus)))]
    elif (parts := corpus.column("fold")) is not None and len(set(parts)) > 1:
        return _from_parts(_codes([part.zfill(9) for part in parts]))
    raise DataError(
        "split=given needs a split column with train or test in every row, and both in use, or a fold column."
    )


def _emobox(corpus: Corpus) -> list[Fold]:
    name, speakers = corpus.sources[0].corpus, corpus.column("speaker")
    if len(corpus.sources) == 1 and corpus.sources[0].rows.attrs.get("emobox"):
        return _given(corpus)
    if len(corpus.sources) > 1 or name is None or speakers is None or not CORPORA[name].emobox:
        known = [f"{name}:PATH" for name, known in CORPORA.items() if known.emobox]
        raise DataError(f"split=emobox takes one corpus: {some(known)}, or emobox:PATH for any of EmoBox's.")
    parts = {speaker: part for part, listed in enumerate(CORPORA[name].emobox) for speaker in listed.split()}
    if differing := sorted(set(parts) ^ set(speakers)):
        raise DataError(f"split=emobox needs exactly the speakers of {name}; these differ: {some(differing)}.")
    return _from_parts(np.array([parts[speaker] for speaker in speakers]))


def _without_copies(corpus: Corpus, fold: Fold) -> Fold:
    """A fold that was fixed by others, less the training rows whose audio is also tested."""
    digests = _digests(corpus)
    train = fold.train[~np.isin(digests[fold.train], digests[fold.test])]
    return Fold(train, fold.test, None if fold.validation is None else np.intersect1d(fold.validation, train))


def _overlap(corpus: Corpus, folds: list[Fold]) -> str:
    for name in ("speaker", "song"):
        if (values := corpus.names(name)) is not None:
            if any(set(values[fold.train]) & set(values[fold.test]) - {""} for fold in folds):
                return f"{name}s shared"
            if not any("" in values[rows] for fold in folds for rows in (fold.train, fold.test)):
                return f"unheard {name}s"
    return "speakers unknown"


def shares_speakers(options: SplitOptions) -> bool:
    """Whether the user has asked for a split that takes no heed of speakers."""
    return options.split in ("random", "paper")


def _without_speakers(corpus: Corpus, units: np.ndarray) -> Split:
    """No folds, for voices that cannot be kept apart."""
    named = corpus.names("speaker") is not None
    asked = "split=given" if "test" in _sides(corpus) else "split=random"
    note = (
        f"A score needs speakers that the model has not heard. {'Add others.' if named else speaker_advice(corpus)} "
        f"{asked} gives a score with the same voices on both sides, which is too high for new ones."
    )
    return Split(f"no score: {'there is only one speaker' if named else 'speakers are not named'}", [], units, (note,))


def _leaving_out(corpus: Corpus, options: SplitOptions, rows: np.ndarray, units: np.ndarray) -> Split:
    """Folds of some rows that each test one value of a column."""
    column, values = column_values(corpus, options.split)

    def divide(own: np.ndarray, count: int) -> np.ndarray:
        return assign(corpus, own, units, [1 / count] * count, options.seed)

    sides = list(by_value(values, units, rows := rows[values[rows] != ""], options.folds, divide))
    folds = [Fold(train, kept) for train, test in sides if len(kept := learnable(corpus, train, test))]
    if not folds:
        raise DataError(
            f"split={options.split} leaves nothing to score: each {column} needs another one with other speakers and "
            "the same classes. Use rename= where classes differ only in name."
        )
    notes = list(class_notes(corpus, column, values, sides))
    if blank := (values == "").sum():
        notes.append(f"{blank} clip(s) have no {column}, so the folds neither train on nor test them.")
    if len(set(zip(units[rows], values[rows], strict=True))) > len(set(units[rows])):
        by = natural_units(corpus)[0] or "recording"
        notes.append(f"Some {by}s occur in more than one {column}. No fold trains on a {by} that it tests.")
    return Split(f"leave one {column} out, {_overlap(corpus, folds)}", folds, units, tuple(notes), column=column)


def _own_column(corpus: Corpus) -> str | None:
    """The column by which a known corpus is usually split, if it stands alone and has several of its values."""
    name = corpus.sources[0].corpus if len(corpus.sources) == 1 else None
    column = CORPORA[name].split if name else None
    return column if column and (values := corpus.column(column)) is not None and len(set(values)) > 1 else None


def _draw(corpus: Corpus, options: SplitOptions, testable: np.ndarray) -> Split:
    by, units = natural_units(corpus)
    name, rows, speakers = options.split, np.arange(len(corpus)), corpus.names("speaker")
    if by is None and name in ("auto", "speaker", "holdout") and has_voices(corpus):
        return _without_speakers(corpus, units)
    if by == "speaker" and not shares_speakers(options):
        # A clip with no known speaker may be of anyone, a test speaker too, so it stands on neither side.
        rows = rows[speakers != ""]
    if len(trainable := trainable_rows(corpus, options)) < len(corpus):
        own = _by_sides(_sides(corpus), "test", rows)
        if by is None or (len(own.train) and len(own.test) and not np.isin(units[own.train], units[own.test]).any()):
            return Split(f"given split, {_overlap(corpus, [own])}", [_without_copies(corpus, own)], units, single=True)
    if name in ("given", "emobox"):
        folds = [_without_copies(corpus, fold) for fold in (_given if name == "given" else _emobox)(corpus)]
        protocol = f"{'given split' if name == 'given' else 'EmoBox folds'}, {_overlap(corpus, folds)}"
        return Split(protocol, folds, units, single=len(folds) == 1)
    if not len(tested := rows[testable[rows]]):
        return Split("no score: no unheard speaker is named", [], units)
    if name == "auto" and (column := _own_column(corpus)):
        return _leaving_out(corpus, options.model_copy(update={"split": column}), rows, units)
    if name not in SPLITS:
        return _leaving_out(corpus, options, rows, units)
    if name == "loso":
        if by != "speaker":
            raise DataError("split=loso needs two speakers or more. Name them with a speaker column or speaker=.")
        return Split("leave one speaker out", _from_parts(units[tested], tested, rows), units)
    if shares_speakers(options):
        by, units = None, _digests(corpus)
    paper = options.paper if name == "paper" else None
    count = paper.folds if paper and paper.folds else options.folds
    share = paper and paper.test_share_of.get("+".join(str(item.corpus) for item in corpus.sources), paper.test_share)
    shares = [share, 1 - share] if share else [1 / count] * count
    folds = _from_parts(assign(corpus, tested, units, shares, options.seed), tested, rows)
    folds = [replace(fold, train=np.intersect1d(fold.train, trainable)) for fold in folds]
    if single := name == "holdout" or bool(share):
        folds = folds[:1]
    protocol = f"{len(folds)} folds by {by}" if len(folds) > 1 else f"holdout by {by}"
    if by is None:
        protocol = f"{'paper' if paper else 'random'} split, {_overlap(corpus, folds)}"
    return Split(protocol, folds, units, single=single)


def _repeated(corpus: Corpus, options: SplitOptions, testable: np.ndarray) -> Split:
    """The folds of each repeat, drawn with a seed of its own. A split that is not drawn at random is made once."""
    first = _draw(corpus, options, testable)
    fixed = options.split in ("emobox", "loso", "holdout") or first.column or first.protocol.startswith("given")
    if options.repeats == 1 or fixed or not first.folds:
        return first
    draws = [
        _draw(corpus, options.model_copy(update={"seed": (options.seed + repeat) % 2**32}), testable)
        for repeat in range(options.repeats)
    ]
    folds = [replace(fold, repeat=repeat) for repeat, draw in enumerate(draws) for fold in draw.folds]
    return Split(f"{first.protocol}, {options.repeats} times", folds, first.units)


def _among(corpus: Corpus, options: SplitOptions, unheard: Unheard) -> Split:
    """The split with only unheard rows to test. The others are still trained on."""
    unscored = Split(f"no score: {unheard.remark}", [], natural_units(corpus)[1], unheard.notes)
    if not unheard.rows.any():
        return unscored
    split = _repeated(corpus, options, unheard.rows)
    folds = [replace(fold, test=test) for fold in split.folds if len(test := fold.test[unheard.rows[fold.test]])]
    if split.folds and not folds:
        return replace(unscored, protocol="no score: the model has heard the test speakers")
    protocol = f"{split.protocol}, {unheard.remark}" if unheard.remark and folds else split.protocol
    return replace(split, protocol=protocol, folds=folds, notes=unheard.notes + split.notes)


def make_split(corpus: Corpus, options: SplitOptions | None = None, unheard: Unheard | None = None) -> Split:
    """Divide a corpus, and raise if some class could not be both learned and scored.

    Args:
        corpus: From `load_corpus`.
        options: A recipe's keys for splits; by default five folds by speaker.
        unheard: For a model that is trained already, the rows that may be tested.

    Returns:
        The `folds`, each with its `train` and `test` rows, and the `protocol` in words. Speech with no
        speakers named has no folds, unless `split` asks for them.

    Raises:
        DataError: The corpus cannot be divided in this way.
    """
    split = _among(corpus, options or SplitOptions(), unheard or Unheard(np.ones(len(corpus), bool)))
    if any(not len(fold.train) for fold in split.folds):
        raise DataError("Nothing is left to train on: the clips are copies of each other, or too few. Add recordings.")
    if corpus.task.kind != "classes":
        return split
    labels = np.array(corpus.task.labels)
    if len(labels) < 2:
        raise DataError(f"Every clip is labelled '{labels[0]}'. Add a second class.")
    lacking = [fold for fold in split.folds if len(set(corpus.targets[fold.train])) < len(labels)]
    if split.column or not lacking:
        return split
    absent = sorted({label for fold in lacking for label in np.delete(labels, corpus.targets[fold.train])})
    by = natural_units(corpus)[0] or "clip"
    raise DataError(
        f"The class {some([repr(str(label)) for label in absent])} has only one {by}, or none in some training fold, "
        f"so it cannot be both learned and scored ({split.protocol}). Add another {by} to it, or remove the class."
    )
