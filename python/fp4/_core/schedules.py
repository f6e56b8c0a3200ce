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


def neighbours(source: bytes, product: int, target: str) -> list[bytes]:
    """Schedules near that of one product, with the likeliest gains first."""
    found = fetch(library.fp4py_list_neighbours, source, len(source), product, target.encode())
    return found.splitlines()


def tuned(source: bytes, target: str) -> bytes | None:
    fingerprint = target_fingerprint(target)
    # Schedules that were tuned while Hopper's target was `sm_90` still run on it.
    for name in dict.fromkeys([fingerprint, fingerprint.replace(b"sm_90a ", b"sm_90 ")]):
        key = _cache.key(source, name)
        if found := _tuned.get(key) or _cache.read(_cache.SCHEDULES, key):
            return found
    return None


def store(source: bytes, target: str, schedules: bytes) -> bool:
    """Whether other processes will see them too."""
    key = _cache.key(source, target_fingerprint(target))
    _tuned[key] = schedules
    return _cache.write(_cache.SCHEDULES, key, schedules)
