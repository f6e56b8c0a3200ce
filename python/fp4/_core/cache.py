"""Entries on disk. Whatever goes wrong with one is a miss.

An entry is the SHA-256 of its name and contents, then the contents. It appears by a rename, so
processes need no lock, and one that is killed leaves at most a temporary file.
"""

import contextlib
import functools
import grp
import hashlib
import os
import pwd
import uuid
from pathlib import Path

_VERSION = "v1"
"""Changes with the form of an entry, so that releases can share a folder."""

KERNELS, SCHEDULES = "kernels", "schedules"
_MAX_KERNEL_BYTES = 1 << 30


def _folder(kind: str) -> Path | None:
    root = os.environ.get("FP4_CACHE_DIR")
    if root is None:
        home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
        root = os.path.join(home, "fp4") if os.path.isabs(home) else ""
    return Path(root, _VERSION, kind) if root else None


def key(*parts: bytes) -> str:
    return hashlib.sha256(b"".join(hashlib.sha256(part).digest() for part in parts)).hexdigest()


def _checksum(name: str, contents: bytes) -> bytes:
    return hashlib.sha256(name.encode() + contents).digest()


def _is_own_group(group: int) -> bool:
    """Many systems give each user a group, and let it write to that user's new folders."""
    with contextlib.suppress(KeyError):
        entry, user = grp.getgrgid(group), pwd.getpwuid(os.geteuid())
        return entry.gr_name == user.pw_name and set(entry.gr_mem) <= {user.pw_name}
    return False


def _require_private(folder: Path, create: bool = False) -> None:
    """Entries are code that we run, so others must not be able to add any.

    Nor may they replace a folder on the way from the cache's root.
    """
    for path in folder.parent.parent, folder.parent, folder:
        if create:
            path.mkdir(mode=0o700, parents=True, exist_ok=True)
        status = path.stat()
        owners, writers = {os.geteuid()}, status.st_mode & 0o022
        if path != folder:
            owners.add(0)
            if writers == 0o020 and _is_own_group(status.st_gid):
                writers = 0
        if status.st_uid not in owners or writers:
            raise PermissionError(path)


def read(kind: str, name: str) -> bytes | None:
    if (folder := _folder(kind)) is None:
        return None
    try:
        _require_private(folder)
        entry = (folder / name).read_bytes()
    except OSError:
        return None
    checksum, contents = entry[:32], entry[32:]
    if checksum != _checksum(name, contents):
        return None
    with contextlib.suppress(OSError):
        os.utime(folder / name)
    return contents


def write(kind: str, name: str, contents: bytes) -> bool:
    """Whether the entry was stored."""
    if (folder := _folder(kind)) is None:
        return False
    temporary = folder / f"{uuid.uuid4().hex}.tmp"
    try:
        _require_private(folder, create=True)
        if kind == KERNELS:
            _prune_once(folder)
        temporary.write_bytes(_checksum(name, contents) + contents)
        temporary.replace(folder / name)
    except OSError:
        with contextlib.suppress(OSError):
            temporary.unlink()
        return False
    return True


@functools.cache
def _prune_once(folder: Path) -> None:
    """Removes the files that were used longest ago, down to the limit."""
    files = []
    for path in folder.iterdir():
        with contextlib.suppress(OSError):
            status = path.stat()
            files.append((status.st_mtime, status.st_size, path))
    total = 0
    for _, size, path in sorted(files, reverse=True):
        total += size
        if total > _MAX_KERNEL_BYTES:
            with contextlib.suppress(OSError):
                path.unlink()
