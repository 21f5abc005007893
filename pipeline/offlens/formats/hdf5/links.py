"""Finding the objects of an HDF5 dataset without leaving it.

HDF5 would follow a link into any file on the machine, so paths are walked here, a link at a time.
"""

import os
import re
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import h5py
from h5py import h5d, h5f, h5g, h5l, h5o

from offlens._util.errors import InputError

_MAX_LINKS = 16  # HDF5's own limit on the links in one path.
_MAX_NAMES = 1_000_000  # A few groups that link to each other twice give billions of paths.


class AbsentError(InputError):
    """Why values are not in the dataset, worded to follow their array's name."""


class Hdf5Files(ExitStack):
    """A file, and those that it links to within `folder`. Without one, the file is the dataset."""

    def __init__(self, path: Path, folder: Path | None = None) -> None:
        super().__init__()
        self._folder = folder
        self._main = path.resolve()
        self._roots: dict[Path, Any] = {}
        self._parent: tuple[str, Any] = ("", self._root(path))
        self.root = self._parent[1]
        self.main_bytes = self.enter_context(path.open("rb"))

    def _root(self, path: Path) -> Any:
        if (real := path.resolve()) not in self._roots:
            # A chunk is read once, and HDF5 would set up thousands of cache slots for each array.
            file = self.enter_context(h5py.File(path, "r", rdcc_nslots=1))
            self._roots[real] = h5g.open(file.id, b"/")
        return self._roots[real]

    @property
    def is_one_file(self) -> bool:
        """Whether all that was found so far is in the main file."""
        return len(self._roots) == 1

    def names(self) -> list[str]:
        """The names in the main file's top group."""
        return _link_names(self.root)

    def find(self, name: str) -> Any:
        folder, _, last = name.rpartition("/")
        if folder != self._parent[0]:  # An episode's arrays are asked for one after another.
            self._parent = folder, self.walk(self.root, folder.encode())
        return self.walk(self._parent[1], last.encode())

    def walk(self, node: Any, path: bytes, within_file: bool = False) -> Any:
        parts, followed = path.split(b"/")[::-1], 0
        while parts:
            if (part := parts.pop()) in (b"", b"."):
                continue
            if not isinstance(node, h5g.GroupID):
                raise AbsentError("is missing")
            links = node.links
            try:
                kind = links.get_info(part).type
            except (KeyError, RuntimeError):
                if links.exists(part):  # Then the file is damaged.
                    raise
                raise AbsentError("is a broken link" if followed else "is missing") from None
            if kind == h5l.TYPE_HARD:
                node = h5o.open(node, part)
                continue
            if (followed := followed + 1) > _MAX_LINKS:
                raise AbsentError("is behind links that go round in a circle")
            if kind == h5l.TYPE_SOFT:
                target = links.get_val(part)
                node = h5g.open(node, b"/") if target.startswith(b"/") else node
            elif kind == h5l.TYPE_EXTERNAL and not within_file:
                file, target = links.get_val(part)
                node = self.other_file(node, os.fsdecode(file), "is behind an external link to")
            else:
                raise AbsentError("is behind a kind of link that offlens does not follow there")
            parts += target.split(b"/")[::-1]
        return node

    def other_file(self, node: Any, name: str, relation: str) -> Any:
        """The top group of the file that `node`'s own file calls `name`."""
        own = Path(os.fsdecode(h5f.get_name(node)))
        path = own.parent / name
        if self._folder and not self._holds(path) and path.name != "main_data.hdf5":
            # Minari linked to its further files by absolute paths, which a copied folder keeps.
            beside = own.parent / path.name
            moved = re.match(r"additional_data", path.name) or not path.exists()
            path = beside if moved and beside.is_file() else path
        if not self._holds(path):
            raise AbsentError(
                f"{relation} {name!r}, which is outside the dataset: copy the values into it"
            )
        if not path.is_file():
            raise AbsentError(f"{relation} {name!r}, which is missing")
        return self._root(path)

    def _holds(self, path: Path) -> bool:
        real = path.resolve()
        inside = self._folder is not None and real.is_relative_to(self._folder.resolve())
        return inside or real == self._main

    def arrays(self, group: str = "") -> dict[str, int | None]:
        """The arrays below a group by path, each with a number that its other names share.

        A link that leads out or nowhere is listed with None: to leave it out would silently drop
        the rewards or flags that it stands for.
        """
        try:
            top = self.walk(self.root, group.encode())
        except AbsentError as error:
            raise InputError(f"{group!r} {error}") from None
        found = {}
        for count, (name, number) in enumerate(self._below(top, "", ())):
            if count > _MAX_NAMES:
                raise InputError(f"it has more than {_MAX_NAMES:,} names of arrays and groups")
            if not name.endswith("/"):
                found[name] = number
        return found

    def _below(
        self, group: Any, prefix: str, above: tuple[Any, ...]
    ) -> Iterator[tuple[str, int | None]]:
        yield prefix or "/", None
        if not isinstance(group, h5g.GroupID) or group in above:
            return
        for name in _link_names(group):
            try:
                node = self.walk(group, name.encode())
            except AbsentError:
                yield prefix + name, None
                continue
            if isinstance(node, h5d.DatasetID):
                yield prefix + name, hash(node)
            else:
                yield from self._below(node, f"{prefix}{name}/", (*above, group))


def _link_names(group: Any) -> list[str]:
    """Those that are not UTF-8 can have no role, and are left out."""
    names: list[bytes] = []
    group.links.iterate(names.append)
    return [text for name in names if (text := name.decode(errors="replace")).encode() == name]
