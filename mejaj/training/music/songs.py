"""What a recipe that reads songs adds to a run: its corpus of songs or segments, and sections of the report."""

import numpy as np

from mejaj.core.components import FeaturizerSpec
from mejaj.core.errors import RecipeError
from mejaj.core.schema import Recipe
from mejaj.datamodules.features.texts import feature_set
from mejaj.datamodules.manifest.corpus import Corpus
from mejaj.datamodules.music.songs import as_segments, as_songs, balanced
from mejaj.evaluation.reports.music import anova_section, map_section, survey_sections
from mejaj.featurizers.base import AudioFeaturizer
from mejaj.featurizers.papers.vae import VAEEncoder
from mejaj.featurizers.segments import Segments, segmenters, shortest_input
from mejaj.zoo.predictor import Predictor
from mejaj.zoo.storage.configs import components


def _song_featurizers(recipe: Recipe) -> list[AudioFeaturizer]:
    """The parts of a recipe's featurizers that cut songs."""
    specs = [member.featurizer.model_dump() for member in recipe.learners().values() if member.featurizer]
    parts = [part for part in components(specs) if part["name"] in ("segments", "vae")]
    return [FeaturizerSpec.model_validate(part).build() for part in parts]


def songs_for(recipe: Recipe, corpus: Corpus) -> Corpus:
    """The corpus as a recipe takes it: as it is, as songs, or under split=paper as segments in equal classes."""
    if not corpus.spoken or not (cutters := segmenters(_song_featurizers(recipe))):
        return corpus
    songs = as_songs(corpus, shortest_input(cutters), recipe.skip_unreadable)
    if recipe.split != "paper":
        return songs
    if len({(cutter.seconds, cutter.hop) for cutter in cutters}) > 1:
        raise RecipeError("split=paper scores single segments, so every member needs the same seconds and hop.")
    segments = as_segments(songs, cutters[0])
    return balanced(segments, recipe.seed) if recipe.class_weights == "balanced" else segments


def _feature_sections(corpus: Corpus, featurizer: AudioFeaturizer) -> list[tuple[str, str]]:
    source = feature_set(corpus, featurizer)
    songs = [source.get(row).T.numpy() for row in range(len(corpus))]
    labels = corpus.column("label") if corpus.task.kind == "classes" else None
    genres = corpus.column("genre")
    colours = next((column for column in (labels, genres) if column is not None), np.full(len(corpus), "songs"))
    sections = map_section(np.concatenate(songs), np.repeat(colours, [len(song) for song in songs]))
    if genres is None and labels is None:
        return sections
    # A descriptor's frames and a song's segments are not independent, so each song gives one mean.
    names = featurizer.featurizer.columns if isinstance(featurizer, Segments) else featurizer.columns
    means = np.stack([song.mean(0).reshape(len(names), -1).mean(1) for song in songs])
    by = "class" if genres is None else "genre"
    return sections + anova_section(means, names, corpus.column("song"), labels if genres is None else genres, by)


def song_sections(recipe: Recipe, corpus: Corpus, model: Predictor | None) -> list[tuple[str, str]]:
    """A survey's plots, and for each featurizer of songs its map and the ANOVA of its descriptors."""
    sections = [part for item in corpus.sources if item.corpus == "survey" for part in survey_sections(item.rows)]
    featurizers = {
        featurizer.spec().model_dump_json(): featurizer
        for featurizer in (model.featurizers() if model else _song_featurizers(recipe))
        if isinstance(featurizer, AudioFeaturizer) and segmenters([featurizer])
        if not isinstance(featurizer, VAEEncoder) or featurizer.trained
    }
    for featurizer in featurizers.values():
        remark = f" ({featurizer.spec().name}, {featurizer.size} values)" if len(featurizers) > 1 else ""
        sections += [(heading + remark, body) for heading, body in _feature_sections(corpus, featurizer)]
    return sections
