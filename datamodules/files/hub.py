"""Rows from a data set on the Hugging Face Hub."""

import os
import shutil
from pathlib import Path, PurePosixPath

import datasets
import pandas as pd
from datasets.data_files import DataFilesDict
from datasets.exceptions import DatasetNotFoundError

from mejaj.core.errors import DataError
from mejaj.core.files import cache_folder, made_once, new_folder
from mejaj.datamodules.features.cache import key_of
from mejaj.datamodules.files.downloads import unpack
from mejaj.datamodules.files.folders import file_rows, read_metadata
from mejaj.datamodules.files.tables.arrow import read_dataset
from mejaj.datamodules.files.tables.cells import refuse_rows
from mejaj.datamodules.manifest.names import side_of


def _places(files: DataFilesDict) -> dict[str, PurePosixPath]:
    """Each file's path from the folder above all of them. An archive stands for a folder of its name."""
    urls = {url: url.replace("\\", "/") for own in files.values() for url in own}
    shared = os.path.commonprefix(list(urls.values())).rfind("/") + 1  # noqa: RUF071
    places = {url: PurePosixPath(name[shared:]) for url, name in urls.items()}
    if any(".." in place.parts or place.is_absolute() for place in places.values()):
        raise ValueError("it names files outside itself")
    return {url: place.with_suffix("") if url.lower().endswith(".zip") else place for url, place in places.items()}


def _copy(files: DataFilesDict) -> Path:
    """A folder in the cache with a data set's files, unpacked. Each revision is copied once."""
    folder = cache_folder() / "hub" / key_of(*([own, own.origin_metadata] for own in files.values()))

    def copy() -> None:
        places = _places(files)
        downloaded = datasets.DownloadManager(record_checksums=False).download(list(places))
        with new_folder(folder) as partial:
            for (url, place), file in zip(places.items(), downloaded, strict=True):
                if url.lower().endswith(".zip"):
                    unpack(Path(file), partial / place)
                else:
                    (partial / place).parent.mkdir(parents=True, exist_ok=True)
                    shutil.copyfile(file, partial / place)

    return made_once(folder, copy)


def _audio_folder(files: DataFilesDict, name: str) -> tuple[pd.DataFrame, Path]:
    """The rows of a data set of audio files. `datasets` would need torchcodec for them, although it decodes nothing."""
    folder = _copy(files).absolute()
    if (rows := read_metadata(folder)) is None:
        rows = file_rows(folder)
        parents = rows["audio"].map(lambda path: Path(path).parent.name)
        if parents.nunique() > 1 and not any(map(side_of, set(parents))):
            rows["label"] = parents
    paths = rows["audio"].map(lambda path: Path(os.path.normpath(path)))
    refuse_rows(name, ~paths.map(lambda path: path.is_relative_to(folder)), "the file is outside the data set.")
    if len(files) > 1:
        places = _places(files)
        splits = {folder / places[url]: str(split) for split, own in files.items() for url in own}
        rows["split"] = [next((splits[at] for at in (path, *path.parents) if at in splits), None) for path in paths]
    return rows, folder


def read_hub(repository: str) -> tuple[pd.DataFrame, Path]:
    """The rows of `ORG/NAME` or `ORG/NAME:CONFIG`, and the folder that their paths start from."""
    name, (path, _, config) = f"hf:{repository}", repository.partition(":")
    try:
        builder = datasets.load_dataset_builder(path, config or None)
        if builder.name == "audiofolder" and builder.config.data_files:
            return _audio_folder(builder.config.data_files, name)
        builder.download_and_prepare()
        data = builder.as_dataset()
    except DataError:
        raise
    except DatasetNotFoundError as error:
        step = "Check the name. For a private or gated data set, run `hf auth login`."
        raise DataError(f"{name} was not found: {error}\n{step}") from error
    except ConnectionError as error:
        raise DataError(f"{name} could not be reached: {error}\nCheck the connection.") from error
    except Exception as error:
        # `datasets` wraps what went wrong in an error that says only that something did.
        raise DataError(f"{name} could not be loaded: {error.__cause__ or error}") from error
    return read_dataset(data, name), Path.cwd()
