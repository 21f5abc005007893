"""A Dataset as a Minari dataset in HDF5 storage, never JPEG-encoded."""

import json
import re
from functools import cache
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from h5py import h5a, h5d, h5g, h5p, h5s, h5t

from offlens._util.files import atomic
from offlens.data.columns import Array
from offlens.data.dataset import Dataset, Ending
from offlens.data.spaces import ContinuousActions, space_to_json
from offlens.formats.limits import MAX_ACTION_COUNT
from offlens.formats.sources import minari_root

# Minari refuses versions later than its own; earlier ones would take any uint8 grid for a JPEG.
_MINARI_VERSION = "0.6.0"


def write_minari(dataset: Dataset, folder: Path) -> list[str]:
    """Returns a sentence for each thing that Minari needs and the dataset lacks."""
    actions, action_space, are_indices = _actions(dataset)
    cut = np.flatnonzero(dataset.endings == Ending.CUT).tolist()
    no_final = np.flatnonzero(~dataset.has_final).tolist()
    metadata = {
        "dataset_id": _dataset_id(folder),
        "minari_version": _MINARI_VERSION,
        "data_format": "hdf5",
        "jpeg_encoding": False,
        "total_episodes": len(dataset.endings),
        "total_steps": dataset.steps,
        "observation_space": json.dumps(_observation_space(dataset.observations)),
        "action_space": json.dumps(action_space),
        # What Minari has no words for, so that reading the folder gives this dataset again.
        "offlens": {
            "episodes": len(dataset.endings),
            "origin": dataset.origin,
            "action_space": space_to_json(dataset.action_space),
            "actions_are_indices": are_indices,
            "no_rewards": dataset.rewards is None,
            "cut": cut,
            "no_final": no_final,
        },
    }
    for ours, theirs in (("min_return", "ref_min_score"), ("max_return", "ref_max_score")):
        if ours in dataset.origin:
            metadata[theirs] = dataset.origin[ours]
    with atomic(folder) as draft:
        (draft / "data").mkdir(parents=True)
        main = draft / "data" / "main_data.hdf5"
        # Through a Python file, because HDF5's own driver crashes on a full disk.
        with main.open("w+b") as raw, h5py.File(raw, "w", track_order=True) as file:
            _write_episodes(file, dataset, actions)
        metadata["dataset_size"] = round(main.stat().st_size / 1e6, 1)
        (draft / "data" / "metadata.json").write_text(json.dumps(metadata), "utf-8")
    notes = {
        f"{len(no_final):,} episodes have no final observation, so their last one is repeated": (
            no_final
        ),
        f"{len(cut):,} partial episodes end with neither flag set": cut,
        "there are no rewards, so zeros stand in for them": dataset.rewards is None,
        "actions are numbered in the order of offlens.action_space in metadata.json": are_indices,
    }
    return [note for note, applies in notes.items() if applies]


def _write_episodes(file: Any, dataset: Dataset, actions: Array) -> None:
    """Through h5py's low-level calls, since its usual ones take far longer than the writing."""
    kind, space = cache(h5t.py_create), cache(h5s.create_simple)
    undated = h5p.create(h5p.DATASET_CREATE)
    undated.set_obj_track_times(False)
    endings = dataset.endings.tolist()
    rewards = np.zeros(dataset.steps) if dataset.rewards is None else dataset.rewards
    stops, lengths = dataset.episode_stops.tolist(), dataset.episode_lengths.tolist()
    for index, (stop, length) in enumerate(zip(stops, lengths, strict=True)):
        rows, last = slice(stop - length, stop), np.arange(length) == length - 1
        observations = dataset.observations[rows]
        final = dataset.final_observations[index] if dataset.has_final[index] else observations[-1]
        group = h5g.create(file.id, b"episode_%d" % index)
        for name, number in ((b"id", index), (b"total_steps", length)):
            h5a.create(group, name, h5t.STD_I64LE, space(())).write(np.array(number))
        columns = {
            b"observations": np.concatenate([observations, final[None]]),
            b"actions": actions[rows],
            b"rewards": rewards[rows],
            b"terminations": last & (endings[index] == Ending.TERMINATED),
            b"truncations": last & (endings[index] == Ending.TRUNCATED),
        }
        for name, values in columns.items():
            stored = kind(values.dtype)
            created = h5d.create(group, name, stored, space(values.shape), undated)
            created.write(h5s.ALL, h5s.ALL, np.ascontiguousarray(values), stored)
        h5g.create(group, b"infos")


def _dataset_id(folder: Path) -> str:
    folder, root = folder.resolve(), minari_root().resolve()
    name = folder.relative_to(root).as_posix() if root in folder.parents else folder.name
    name = re.sub(r"[^\w/-]", "_", name)
    return name if re.search(r".-v\d+$", name) else f"{name}-v0"


def _box(values: Array, low: Any, high: Any) -> dict[str, Any]:
    shape = values.shape[1:]
    low, high = (np.broadcast_to(bound, shape).tolist() for bound in (low, high))
    return {"type": "Box", "dtype": values.dtype.name, "shape": shape, "low": low, "high": high}


def _observation_space(observations: Array) -> dict[str, Any]:
    if observations.dtype.kind == "f":
        return _box(observations, -np.inf, np.inf)
    if observations.dtype.kind == "b":
        return _box(observations, False, True)
    limits = np.iinfo(observations.dtype)
    return _box(observations, limits.min, limits.max)


def _actions(dataset: Dataset) -> tuple[Array, dict[str, Any], bool]:
    """The actions to store, their space, and whether indices had to replace the user's values."""
    space, actions = dataset.action_space, dataset.actions
    if isinstance(space, ContinuousActions):
        return actions, _box(actions, space.low, space.high), False
    values = np.asarray(space.values)
    own = values.dtype.kind == "i" and int(values.max()) - int(values.min()) < MAX_ACTION_COUNT
    values = values if own else np.arange(space.size)
    start, count = int(values.min()), int(np.ptp(values)) + 1
    discrete = {"type": "Discrete", "dtype": "int64", "start": start, "n": count}
    return values[actions], discrete, not own
