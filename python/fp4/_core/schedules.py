"""The schedules of a source's products: the defaults, and those that the tuner found.

A source's schedules are one text, with an attribute a line. Tuned ones outlive a build of the
compiler, since the attribute's spelling is stable.
"""

from . import cache as _cache
from .library import fetch, library, target_fingerprint

_tuned: dict[str, bytes] = {}
"""This process's winners, which count even when the cache is off."""


def defaults(source: bytes, target: str) -> bytes:
    return fetch(library.fp4py_list_schedules, source, len(source), target.encode())


def apply(source: bytes, schedules: bytes) -> bytes:
    return fetch(library.fp4py_replace_schedules, source, len(source), schedules)


def tuned(source: bytes, target: str) -> bytes | None:
    key = _cache.key(source, target_fingerprint(target))
    return _tuned[key] if key in _tuned else _cache.read(_cache.SCHEDULES, key)


def store(source: bytes, target: str, schedules: bytes) -> bool:
    """Whether other processes will see them too."""
    key = _cache.key(source, target_fingerprint(target))
    _tuned[key] = schedules
    return _cache.write(_cache.SCHEDULES, key, schedules)
