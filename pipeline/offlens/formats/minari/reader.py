"""Minari datasets, read without Minari: its loader would run whatever the metadata names."""

import io
import json
import math
import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from offlens._util.errors import InputError, needs_extra
from offlens.data.columns import Array
from offlens.data.dataset import Dataset, Ending
from offlens.data.spaces import ActionSpace, ContinuousActions, DiscreteActions, space_from_json
from offlens.formats.episodic import Stacked, has_role, read_episodes
from offlens.formats.infer.roles import Reading
from offlens.formats.limits import MAX_ACTION_COUNT, Budget
from offlens.formats.options import ReadOptions

Record = dict[str, Any]
Stored = tuple[list[str], dict[str, Stacked], list[str]]  # Episodes, arrays, skipped names.

_JPEG = b"\xff\xd8\xff"
_SMALLEST_PHOTO = 32  # Below this many pixels a side, an "image" is a grid of symbols.


def read_minari(folder: Path, options: ReadOptions) -> Reading:
    """`folder` is the dataset's `data` folder."""
    try:
        return _read(folder, options)
    except (TypeError, AttributeError, LookupError) as error:
        raise InputError(f"it is not laid out as Minari writes it ({error!r})") from error


def _read(folder: Path, options: ReadOptions) -> Reading:
    hdf5 = folder / "main_data.hdf5"
    metadata = _metadata(folder)
    spaces = {
        name: space
        for key in ("observation", "action")
        for name, space in _leaves(f"{key}s", _record(metadata.get(f"{key}_space"))).items()
    }
    episodes, arrays, skipped = _from_hdf5(hdf5, spaces) if hdf5.is_file() else _from_arrow(folder)
    layout = "Minari"
    for name, stacked in arrays.items():
        values, shape = stacked.values, spaces.get(name, {}).get("shape")
        if len(values) and isinstance(values[0], bytes) and values[0].startswith(_JPEG):
            values, layout = _decoded(name, values, options), "Minari, with lossy JPEG images"
        elif isinstance(shape, list) and values[:1].size == math.prod(shape):
            values = values.reshape(len(values), *shape)  # Arrow stores every array flat.
        arrays[name] = replace(stacked, values=values)

    own = _record(metadata.get("offlens"))
    if own.get("episodes") != len(episodes):
        own = {}  # Minari has added or removed episodes since offlens wrote these notes.
    stated = space_from_json(own["action_space"]) if own else _action_space(spaces)
    if own.get("actions_are_indices") and isinstance(stated, DiscreteActions):
        actions = arrays["actions"]
        arrays["actions"] = replace(actions, values=np.take(stated.values, actions.values))
    if own.get("no_rewards"):
        del arrays["rewards"]
    multiple = spaces.get("actions", {}).get("type") in ("MultiDiscrete", "MultiBinary")
    if multiple and options.declared_kind is None:
        options = replace(options, action_kind="discrete")
    reading = read_episodes(layout, episodes, arrays, skipped, options, stated)
    origin = reading.dataset.origin | own.get("origin", {}) | _origin(metadata)
    # Gymnasium imports whatever stands before a colon in an id, so such an id is dropped.
    env_id = origin.get("env_id")
    if not isinstance(env_id, str) or not re.fullmatch(r"[\w./-]+", env_id):
        origin.pop("env_id", None)
    return replace(reading, dataset=_restored(reading.dataset, own, origin))


def _metadata(folder: Path) -> Record:
    if (folder / "metadata.json").is_file():
        try:
            return _record((folder / "metadata.json").read_bytes())
        except ValueError as error:
            raise InputError(f"metadata.json is cut off or is not JSON ({error})") from error
    import h5py

    with h5py.File(folder / "main_data.hdf5", "r") as file:  # Where Minari 0.4 kept it.
        return dict(file.attrs)


def _record(value: Any) -> Record:
    value = json.loads(value) if isinstance(value, str | bytes) else value
    return value if isinstance(value, dict) else {}


def _leaves(name: str, space: Record) -> dict[str, Record]:
    parts = space.get("subspaces")
    if parts is None:
        return {name: space}
    pairs = parts.items() if isinstance(parts, dict) else enumerate(parts)
    return {k: v for key, part in pairs for k, v in _leaves(f"{name}/{key}", _record(part)).items()}


def _action_space(spaces: dict[str, Record]) -> ActionSpace | None:
    space = spaces.get("actions", {})
    if space.get("type") == "Box":
        low, high = (tuple(np.ravel(space[key]).astype(float).tolist()) for key in ("low", "high"))
        return ContinuousActions(low, high)
    if space.get("type") != "Discrete":
        return None
    start, count = int(space.get("start", 0)), int(space["n"])
    if count > MAX_ACTION_COUNT:
        raise InputError(f"it declares {count:,} actions, past the limit of {MAX_ACTION_COUNT:,}")
    return DiscreteActions(tuple(range(start, start + count)))


def _origin(metadata: Record) -> Record:
    origin: Record = {}
    with suppress(KeyError, TypeError, ValueError):  # No usable scores: there is no TQ from them.
        low, high = float(metadata["ref_min_score"]), float(metadata["ref_max_score"])
        if math.isfinite(high - low):
            origin = {"min_return": low, "max_return": high}
    if env_id := _record(metadata.get("env_spec")).get("id"):
        origin["env_id"] = env_id
    return origin


def _restored(dataset: Dataset, own: Record, origin: Record) -> Dataset:
    """Undo the stand-ins that minari_writer.py leaves where Minari cannot say "none"."""
    endings, has_final = dataset.endings.copy(), dataset.has_final.copy()
    finals = dataset.final_observations.copy()
    np.put(endings, own.get("cut", []), Ending.CUT)
    np.put(has_final, own.get("no_final", []), False)
    finals[~has_final] = 0
    return replace(
        dataset, endings=endings, has_final=has_final, final_observations=finals, origin=origin
    )


def _from_hdf5(path: Path, spaces: dict[str, Record]) -> Stored:
    from offlens.formats.hdf5.arrays import read_array
    from offlens.formats.hdf5.links import Hdf5Files

    budget = Budget()
    with Hdf5Files(path, path.parent) as files:
        groups = (key for key in files.names() if re.fullmatch(r"episode_\d+", key))
        episodes = sorted(groups, key=lambda key: int(key.removeprefix("episode_")))
        if not episodes:
            raise InputError("it has no episodes")
        keys = files.arrays(episodes[0])
        found: dict[str, list[Array]] = {key: [] for key in keys if has_role(key)}
        for episode in episodes:
            for key, stored in found.items():
                stored.append(read_array(files, f"{episode}/{key}", budget))
    arrays = {}
    for key in list(found):
        name, stored = key.replace("/_index_", "/"), found.pop(key)
        if _holds_jpeg(stored[0], spaces.get(name, {})):
            stored = [np.array([bytes(row) for row in rows], object) for rows in stored]
        arrays[name] = Stacked.of(name, stored, episodes)
    return episodes, arrays, [key for key in keys if not has_role(key)]


def _holds_jpeg(rows: Array, space: Record) -> bool:
    """Whatever the metadata claims: a picture's shape is declared, and a string of bytes stored."""
    pictures = len(space.get("shape", [])) > 1 and rows.size > 0 and np.ndim(rows[0]) == 1
    return pictures and bytes(rows[0][:3]) == _JPEG


def _from_arrow(folder: Path) -> Stored:
    import polars as pl

    from offlens.formats.sources import data_files
    from offlens.formats.tables.cells import Cells
    from offlens.formats.tables.reader import claim_rows, unnested

    files = [f for f in data_files(folder) if f.parent.name.isdecimal() and f.suffix != ".json"]
    if not files:
        raise InputError("it has no episodes")
    opener = pl.scan_ipc if files[0].suffix == ".arrow" else pl.scan_parquet

    def scan(group: list[Path]) -> pl.LazyFrame:
        paths = [file.absolute() for file in group]
        return opener(paths, glob=False, hive_partitioning=False, include_file_paths="file")

    def collect(group: list[Path]) -> pl.DataFrame:
        wanted = unnested(scan(group).select(*filter(has_role, names), "file"))
        claim_rows(wanted, budget)
        return wanted.collect()

    names, budget = scan(files[:1]).drop("file").collect_schema().names(), Budget()
    try:
        frame = collect(files)
    except (pl.exceptions.SchemaError, pl.exceptions.ColumnNotFoundError):
        # The skipped columns differ between episodes, which only a file at a time gets past.
        budget = Budget()
        frame = pl.concat(collect([file]) for file in files)
    runs = frame.drop_in_place("file").rle().struct.unnest()
    numbers, firsts = np.unique(
        [int(Path(f).parent.name) for f in runs["value"]], return_index=True
    )
    sizes = np.add.reduceat(runs["len"].to_numpy().astype(np.int64), firsts)
    episodes, stops = [f"episode_{number}" for number in numbers], np.cumsum(sizes)

    # The last row pads every column but the observations. One that ends the episode is a step.
    flags = frame.select(pl.any_horizontal(pl.selectors.matches("^(termin|trunc)ations$")))
    unpadded = flags.to_series().to_numpy()[stops - 1]
    if unpadded.any() and not unpadded.all():
        raise InputError(f"{episodes[unpadded.argmax()]} has no final observation, unlike others")
    is_step = np.ones(frame.height, np.bool_)
    is_step[stops - 1] = unpadded
    cells = Cells(lambda row: f"row {row}", ".")
    arrays = {}
    for series in frame.iter_columns():
        observed = series.name.startswith("observations")
        rows = series if observed else series.filter(is_step)
        if rows.dtype in (pl.Binary, pl.String):
            values = rows.to_numpy()
        else:
            values = cells.from_numbers(rows).values
        arrays[series.name] = Stacked(values, sizes if observed else sizes - ~unpadded)
    return episodes, arrays, [name for name in names if not has_role(name)]


def _decoded(name: str, pictures: Array, options: ReadOptions) -> Array:
    with needs_extra("minari"):
        from PIL import Image

    first = np.asarray(Image.open(io.BytesIO(pictures[0]), formats=["JPEG"]))
    if min(first.shape[:2]) < _SMALLEST_PHOTO and not options.accept_jpeg:
        raise InputError(
            f"its {name} of shape {first.shape} were stored as JPEG (Minari 0.5.3 does that), "
            "which changes their values and so the counts: collect them again with a later "
            "Minari, or pass --accept-jpeg"
        )
    Budget().claim(len(pictures) * first.nbytes, f"{len(pictures):,} images of {first.shape}")
    images = np.empty((len(pictures), *first.shape), np.uint8)
    for index, picture in enumerate(pictures):
        images[index] = np.asarray(Image.open(io.BytesIO(picture), formats=["JPEG"]))
    return images
