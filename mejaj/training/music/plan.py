"""The run of a recipe that reads songs."""

from collections.abc import Sequence

import numpy as np
from torch import nn

from mejaj.core.components.registry import resolve
from mejaj.core.components.specs import specs_in
from mejaj.core.errors import RecipeError
from mejaj.core.schema import Recipe
from mejaj.datamodules.features.sets import FeatureSet, feature_set
from mejaj.datamodules.heard.record import Heard, heard_by, joined
from mejaj.datamodules.manifest.corpus import Corpus
from mejaj.datamodules.manifest.sources import Data
from mejaj.datamodules.music.grams import CodeSet
from mejaj.datamodules.music.songs import as_segments, as_songs, balanced
from mejaj.evaluation.reports.music import anova_section, map_section
from mejaj.featurizers.base import AudioFeaturizer, shortest_input
from mejaj.featurizers.papers.segments import Segments
from mejaj.featurizers.papers.vae import VAEEncoder
from mejaj.training.music.autoencoding import codes_trained_on, vae_remarks
from mejaj.training.plan import Plan
from mejaj.training.runtime.context import RunContext
from mejaj.zoo.predictor import Predictor


def _song_featurizers(recipe: Recipe) -> list[AudioFeaturizer]:
    """The parts of a recipe's featurizers that cut songs."""
    specs = specs_in([member.featurizer for member in recipe.learners().values()])
    return [spec.build() for spec in specs if issubclass(resolve(spec.kind, spec.name), Segments | VAEEncoder)]


def _segmenters(featurizer: nn.Module) -> list[Segments]:
    return [part for part in featurizer.modules() if isinstance(part, Segments)]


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


class SongPlan(Plan):
    """Songs stay whole in the split, an untrained VAE learns within each fold, and the report maps the features."""

    @classmethod
    def read(cls, recipe: Recipe, data: Sequence[Data]) -> Corpus:
        """Songs or, under split=paper, segments in equal classes."""
        if not (corpus := super().read(recipe, data)).spoken:
            return corpus
        cutters = [cutter for featurizer in _song_featurizers(recipe) for cutter in _segmenters(featurizer)]
        songs = as_songs(corpus, shortest_input(cutters), recipe.skip_unreadable)
        if recipe.split != "paper":
            return songs
        if len({(cutter.seconds, cutter.hop) for cutter in cutters}) > 1:
            raise RecipeError("split=paper scores single segments, so every member needs the same seconds and hop.")
        segments = as_segments(songs, cutters[0])
        return balanced(segments, recipe.seed) if recipe.class_weights == "balanced" else segments

    @classmethod
    def heard(cls, recipe: Recipe) -> Heard:
        """Also the songs of a VAE that is trained already, which the paper's own split scores all the same."""
        vaes = [] if recipe.split == "paper" else map(heard_by, _song_featurizers(recipe))
        return joined(super().heard(recipe), *vaes)

    def fold_features(self, features: dict[str, FeatureSet], stage: str, context: RunContext) -> dict[str, FeatureSet]:
        fitted = dict(features)
        for name, member in self.recipe.learners().items():
            if isinstance(source := features[name], CodeSet) and not source.featurizer.trained:
                own = f"{stage}.{name}" if self.recipe.members else stage
                fitted[name] = codes_trained_on(source, self.stages()[stage].train, member, context, own)
        return fitted

    def protocol(self, features: dict[str, FeatureSet]) -> str:
        tested = np.unique(np.concatenate([fold.test for fold in self.split.folds]))
        remarks = (remark for source in features.values() for remark in vae_remarks(source, tested))
        return ", ".join([super().protocol(features), *dict.fromkeys(remarks)])

    def sections(self, model: Predictor | None) -> list[tuple[str, str]]:
        """For each featurizer of songs, its map and the ANOVA of its descriptors."""
        sections = super().sections(model)
        featurizers = {
            featurizer.spec().model_dump_json(): featurizer
            for featurizer in (model.featurizers() if model else _song_featurizers(self.recipe))
            if isinstance(featurizer, AudioFeaturizer) and _segmenters(featurizer)
            if not isinstance(featurizer, VAEEncoder) or featurizer.trained
        }
        for featurizer in featurizers.values():
            remark = f" ({featurizer.spec().name}, {featurizer.size} values)" if len(featurizers) > 1 else ""
            sections += [(heading + remark, body) for heading, body in _feature_sections(self.corpus, featurizer)]
        return sections
