"""Only values that were written, and that lie inside the dataset, are read."""

import shutil

import h5py
import numpy as np
import pytest

import logs
from offlens import load
from offlens._util.errors import InputError
from offlens.formats.minari.writer import write_minari


def flat(folder):
    with h5py.File(path := folder / "log.h5", "w") as file:
        file.update(logs.arrays())
    return path, path, "observations"


def d3rlpy_2(folder):
    log = logs.arrays()
    with h5py.File(path := folder / "log.h5", "w") as file:
        for number, rows in enumerate([slice(4), slice(4, 7), slice(7, 12)]):
            for key in ("observations", "actions", "rewards"):
                file[f"{key}_{number}"] = log[key][rows]
            file[f"terminated_{number}"] = number != 1
    return path, path, "observations_2"


def minari(folder):
    write_minari(logs.clean(), path := folder / "log-v0")
    return path, path / "data" / "main_data.hdf5", "episode_2/observations"


LAYOUTS = pytest.mark.parametrize("layout", [flat, d3rlpy_2, minari])


@pytest.fixture
def outside(tmp_path_factory):
    return tmp_path_factory.mktemp("elsewhere") / "other.h5"


def rewrite(main, name, change, outside):
    with h5py.File(main, "r+") as file:
        values = file[name][()]
        del file[name]
        with h5py.File(outside, "w") as other:
            other["group/values"] = values
        change(file, name, values, outside)


def virtual(file, name, values, *parts):
    """Each part is its rows, its file, its array and the rows of that."""
    layout = h5py.VirtualLayout(values.shape, values.dtype)
    for rows, place, array, taken in parts:
        source = h5py.VirtualSource(str(place), array, values.shape)
        layout[rows] = source if taken is None else source[taken]
    file.create_virtual_dataset(name, layout)


def over(file, name, values, array, place="."):
    virtual(file, name, values, (..., place, array, None))


def raw_storage(file, name, values, outside):
    file.create_dataset(name, values.shape, values.dtype, external=[(outside, 0, values.nbytes)])


def external_link(file, name, values, outside):
    file[name] = h5py.ExternalLink(outside, "group/values")


def soft_then_external_link(file, name, values, outside):
    file["door"] = h5py.ExternalLink(outside, "group")
    file[name] = h5py.SoftLink("/door/values")


def broken_link(file, name, values, outside):
    file[name] = h5py.SoftLink("/gone")


def circular_link(file, name, values, outside):
    file[name] = h5py.SoftLink(f"/{name}")


def virtual_outside(file, name, values, outside):
    over(file, name, values, "group/values", outside)


def virtual_through_link(file, name, values, outside):
    external_link(file, "kept", values, outside)
    over(file, name, values, "kept")


def virtual_over_raw_storage(file, name, values, outside):
    raw_storage(file, "kept", values, outside)
    over(file, name, values, "kept")


def virtual_without_file(file, name, values, outside):
    over(file, name, values, "kept", "gone.h5")


def virtual_without_array(file, name, values, outside):
    over(file, name, values, "gone")


def virtual_over_itself(file, name, values, outside):
    over(file, name, values, name)


def virtual_with_a_gap(file, name, values, outside):
    file["kept"] = values
    # As many values as the whole has, but the first row twice and the last never.
    virtual(file, name, values, (np.s_[:-1], ".", "kept", np.s_[:-1]), (0, ".", "kept", 0))


def virtual_over_too_few_rows(file, name, values, outside):
    file["kept"] = values[:-1]
    virtual(file, name, values, (..., ".", "kept", np.s_[: len(values)]))


def virtual_over_unwritten_chunks(file, name, values, outside):
    unwritten_chunks(file, "kept", values, outside)
    over(file, name, values, "kept")


def unwritten(file, name, values, outside):
    file.create_dataset(name, values.shape, values.dtype)


def unwritten_chunks(file, name, values, outside):
    array = file.create_dataset(name, values.shape, values.dtype, chunks=(2, 2), compression="gzip")
    array[:2] = values[:2]


def no_shape(file, name, values, outside):
    file[name] = h5py.Empty("f4")


@LAYOUTS
@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (raw_storage, "external storage"),
        (external_link, "external link to .*other.h5', which is outside the dataset"),
        (soft_then_external_link, "external link .* outside the dataset"),
        (broken_link, "broken link"),
        (circular_link, "circle"),
        (virtual_outside, "virtual .*other.h5', which is outside the dataset"),
        (virtual_through_link, "virtual .* external link"),
        (virtual_over_raw_storage, "virtual .* external storage"),
        (virtual_without_file, "virtual .*'gone.h5'"),
        (virtual_without_array, "virtual .*'gone' is missing"),
        (virtual_over_itself, "its own source"),
        (virtual_with_a_gap, "no source for 2 of"),
        (virtual_over_too_few_rows, "'kept' does not have the shape"),
        (virtual_over_unwritten_chunks, "virtual .* never written"),
        (unwritten, "never written"),
        (unwritten_chunks, "chunks that were never written"),
        (no_shape, "without any values"),
    ],
)
def test_values_that_are_outside_or_absent_are_refused(tmp_path, outside, layout, change, cause):
    path, main, name = layout(tmp_path)
    rewrite(main, name, change, outside)
    with pytest.raises(InputError, match=f"'{name}' .*{cause}"):
        load(path)


def soft_link(file, name, values, outside):
    file["kept/values"] = values
    file["kept/near"] = h5py.SoftLink("./values")
    file[name] = h5py.SoftLink("/kept/near")


def big_endian(file, name, values, outside):
    file[name] = values.astype(values.dtype.newbyteorder(">"))


def compressed(file, name, values, outside):
    file.create_dataset(name, data=values, chunks=(3, 1), compression="gzip", maxshape=(None, 2))


def virtual_in_parts(file, name, values, outside):
    file["kept"] = np.roll(values, 1, axis=0)
    file["ends"] = values[[0, 1, -1]]
    parts = (np.s_[1:-1], ".", "kept", np.s_[2:]), ([0, len(values) - 1], ".", "ends", [0, 2])
    virtual(file, name, values, *parts)


def virtual_twice(file, name, values, outside):
    file["kept"] = values
    over(file, "between", values, "kept")
    over(file, name, values, "between")


def virtual_over_the_written_rows(file, name, values, outside):
    file.create_dataset("kept", (99, 2), values.dtype, chunks=(2, 2))[: len(values)] = values
    virtual(file, name, values, (..., ".", "kept", np.s_[: len(values)]))


def virtual_that_grows(file, name, values, outside):
    kept = file.create_dataset("kept", data=values, maxshape=(None, 2))
    layout = h5py.VirtualLayout((1, 2), values.dtype, maxshape=(None, 2))
    layout[: h5py.h5s.UNLIMITED] = h5py.VirtualSource(kept)[: h5py.h5s.UNLIMITED]
    file.create_virtual_dataset(name, layout)


@LAYOUTS
@pytest.mark.parametrize(
    "change",
    [
        soft_link,
        big_endian,
        compressed,
        virtual_in_parts,
        virtual_twice,
        virtual_over_the_written_rows,
        virtual_that_grows,
    ],
)
def test_values_that_are_inside_and_present_are_read(tmp_path, outside, layout, change):
    path, main, name = layout(tmp_path)
    expected = load(path)
    rewrite(main, name, change, outside)
    logs.assert_identical(load(path), expected)


@pytest.mark.parametrize(
    ("layout", "name"),
    [
        (flat, "rewards"),
        (flat, "timeouts"),
        (flat, "discrete_action"),
        (d3rlpy_2, "terminated_0"),
        (minari, "episode_0"),
        (minari, "episode_1"),
        (minari, "episode_0/rewards"),
    ],
)
def test_an_optional_array_or_a_group_behind_a_link_is_not_passed_over(
    tmp_path, outside, layout, name
):
    path, main, _ = layout(tmp_path)
    shutil.copy(main, outside)
    with h5py.File(main, "r+") as file:
        file.pop(name, None)
        file[name] = h5py.ExternalLink(outside, name)
    with pytest.raises(InputError, match=f"'{name}.* outside the dataset"):
        load(path)


def test_links_without_a_role_and_second_names_do_no_harm(tmp_path, outside):
    path, _, _ = flat(tmp_path)
    with h5py.File(path, "r+") as file:
        file["video"] = h5py.ExternalLink(outside, "frames")
        file["top"] = h5py.SoftLink("/")
        file["obs"] = h5py.SoftLink("observations")
        file["reward"] = file["rewards"]
        file.create_dataset("infos/unused", (12,), "f4")
    logs.assert_same(load(path), logs.clean())


def test_numbers_that_numpy_lays_out_differently_are_converted(tmp_path):
    path, _, _ = flat(tmp_path)
    shifted = h5py.h5t.STD_U16LE.copy()
    shifted.set_precision(8)
    shifted.set_offset(4)
    with h5py.File(path, "r+") as file:
        del file["actions"]
        h5py.h5d.create(file.id, b"actions", shifted, h5py.h5s.create_simple((12,)))
        file["actions"][:] = logs.arrays()["actions"]
    logs.assert_same(load(path), logs.clean())


def test_a_lone_file_does_not_reach_its_neighbours(tmp_path):
    path, main, name = flat(tmp_path)
    rewrite(main, name, external_link, tmp_path / "neighbour.h5")
    with pytest.raises(InputError, match="outside the dataset"):
        load(path)


def split_minari(folder, target):
    """As Minari 0.4 added episodes."""
    path, main, _ = minari(folder)
    further = main.with_name("additional_data_0.hdf5")
    with h5py.File(main, "r+") as file, h5py.File(further, "w") as other:
        for number in (0, 2):
            file.copy(f"episode_{number}", other)
            del file[f"episode_{number}"]
            file[f"episode_{number}"] = h5py.ExternalLink(target(further), f"/episode_{number}")
    return path, further


@pytest.mark.parametrize("target", [str, lambda further: further.name])
def test_a_minari_folder_may_link_to_its_own_files_wherever_it_is_copied(tmp_path, target):
    path, further = split_minari(tmp_path, target)
    logs.assert_same(load(path), logs.clean())
    copy = shutil.copytree(path, tmp_path / "copy-v0")
    further.write_bytes(b"")
    logs.assert_same(load(copy), logs.clean())
    further.unlink()
    with pytest.raises(
        InputError, match=r"'episode_0' .*additional_data_0.hdf5', which is missing"
    ):
        load(path)


@pytest.mark.parametrize("target", ["../../other.h5", "additional_data_0.hdf5"])
def test_a_minari_link_cannot_climb_out_or_leave_by_a_symbolic_link(tmp_path, target):
    path, further = split_minari(tmp_path, lambda _: target)
    further.symlink_to(further.rename(tmp_path / "other.h5"))
    with pytest.raises(InputError, match="outside the dataset"):
        load(path)
