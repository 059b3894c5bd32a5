"""The files of `-files`, `-file` and `-archives`, which commands find in their working folders."""

from __future__ import annotations

import glob
import os
import tarfile
import zipfile
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import IO

from gpmr.io.fs import paths, remote
from gpmr.model.errors import InputError, NotFound, UsageError
from gpmr.model.sources import shown_path
from gpmr.model.support.frozen import frozen
from gpmr.streaming.inputs import local_path

_MAX_COPIED_BYTES = 8 << 20  # a larger file is linked, if the worker is this process
_EXECUTABLE = 0o755


@frozen
class ShippedFile:
    """A file that commands see under `name`. An archive is unpacked into a folder of that name."""

    name: str
    path: str
    is_archive: bool = False
    content: bytes | None = None
    """Its bytes, unless the worker can read `path`."""

    def loaded(self, *, is_remote: bool) -> ShippedFile:
        """Return it with its content, unless that is large and no other machine needs it."""
        is_here = not (is_remote or remote.is_url(self.path))
        if is_here and (paths.size_of(self.path) or 0) > _MAX_COPIED_BYTES:
            return self
        with paths.open_stream(self.path) as stream:
            return replace(self, content=stream.read())

    def place_in(self, folder: str) -> None:
        """Create it in a folder. A copy is executable, as in Hadoop."""
        os.makedirs(os.path.dirname(target := os.path.join(folder, self.name)), exist_ok=True)
        if self.content is None:
            os.symlink(self.path, target)
        else:
            with open(target, "xb") as file:
                file.write(self.content)
            os.chmod(target, _EXECUTABLE)
        if self.is_archive:
            with open(target, "rb") as archive:
                os.unlink(target)
                self._unpack(archive, target)

    def _unpack(self, archive: IO[bytes], folder: str) -> None:
        try:
            if zipfile.is_zipfile(archive):
                with zipfile.ZipFile(archive) as members:
                    for member in members.infolist():
                        os.chmod(members.extract(member, folder), _EXECUTABLE)
            else:
                archive.seek(0)
                with tarfile.open(fileobj=archive) as tar:
                    tar.extraction_filter = getattr(tarfile, "tar_filter", None)  # from 3.11.4
                    tar.extractall(folder)
        except (tarfile.TarError, zipfile.BadZipFile, EOFError) as error:
            problem = str(error).partition("\n")[0].rstrip(":")
            raise InputError(
                f"cannot unpack {shown_path(self.path)} as a zip, jar or tar archive: {problem}"
            ) from None


def files_of(flag: str, given: str, *, is_archive: bool = False) -> Iterator[ShippedFile]:
    """Yield the files that `PATH` or `PATH#NAME` stands for. It may be a folder or a glob."""
    path, _, name = (given, "", "") if os.path.lexists(given) else given.partition("#")
    if name and (os.path.isabs(name) or ".." in name.split("/")):
        raise UsageError(f"{flag} {given}: the name after # must lie in the working folder")
    if remote.is_url(path := local_path(path)):
        yield ShippedFile(name or os.path.basename(path.partition("?")[0]), path, is_archive)
        return
    path = os.path.expanduser(path)
    if not (found := [path] if os.path.exists(path) else sorted(glob.glob(path))):
        raise NotFound(f"{flag} {given}: no such file or folder")
    for top in map(os.path.abspath, found):
        base = os.path.normpath(name or os.path.basename(top))
        if not os.path.isdir(top):
            yield ShippedFile(base, top, is_archive)
        for folder, _, names in os.walk(top):
            for file in filter(os.path.isfile, (os.path.join(folder, one) for one in names)):
                yield ShippedFile(os.path.join(base, os.path.relpath(file, top)), file)


def distinct(files: Iterable[ShippedFile]) -> list[ShippedFile]:
    """Drop repeated files. Raise `UsageError` if different ones have the same name."""
    by_name: dict[str, ShippedFile] = {}
    for file in files:
        if (other := by_name.setdefault(file.name, file)) != file:
            raise UsageError(
                f"{shown_path(other.path)} and {shown_path(file.path)} would both be {file.name}; "
                "give one another name, as in -files PATH#NAME"
            )
    return list(by_name.values())
