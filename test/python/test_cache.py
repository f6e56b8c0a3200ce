"""The kernel cache on disk, and the calls that skip their checks."""

import os
import signal
import subprocess
import sys

import fp4
import numpy as np
import pytest
from devices import block_scaled
from fp4._core import binary as _binary
from fp4._core import cache as _cache
from reference import assert_within_bound, product, random_fp4, random_vector, to_float64
from sources import product_source

PROGRAM = """
import os, sys, fp4, numpy as np
from fp4._core import binary as _binary
compile = _binary._compile
_binary._compile = lambda *arguments: print("compiled") or compile(*arguments)
{before}
w = fp4.BlockScaled(np.full((8, 32), 0x22, "u1"), np.full((8, 2), 128, "u1"), "mxfp4")
x = np.ones(64, "f4")
{move}
assert fp4.matvec(w, x).tolist() == [128] * 8
"""


def start(before="", move=""):
    command = [sys.executable, "-c", PROGRAM.format(before=before, move=move)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, text=True)


def compilations(process):
    output = process.communicate()[0]
    assert process.returncode == 0
    return output.count("compiled")


@pytest.fixture
def entries(tmp_path, monkeypatch):
    monkeypatch.setenv("FP4_CACHE_DIR", str(tmp_path))
    return lambda: sorted((tmp_path / "v1" / "kernels").glob("*"))


def test_second_process_does_not_compile(entries, hardware):
    move = "import torch; w, x = w.to('cuda'), torch.tensor(x).cuda()" * hardware.is_gpu
    assert [compilations(start(move=move)) for _ in range(2)] == [1, 0]


def test_processes_share_one_entry(entries):
    assert sum(map(compilations, [start() for _ in range(3)])) >= 1
    assert len(entries()) == 1
    assert compilations(start()) == 0


def test_kill_before_the_rename_leaves_no_entry(entries):
    killed = start("import pathlib; pathlib.Path.replace = lambda *_: os.kill(os.getpid(), 9)")
    killed.communicate()
    assert killed.returncode == -signal.SIGKILL
    assert [path.suffix for path in entries()] == [".tmp"]
    assert [compilations(start()) for _ in range(2)] == [1, 0]


def test_corrupt_entry_is_repaired(entries, rng):
    source = product_source((8, 64), (64,), kind="f32")
    fp4.compile(source, "sm_80")
    (other,) = entries()
    fp4.compile(source)
    (entry,) = set(entries()) - {other}
    good, data, x = entry.read_bytes(), random_fp4(rng, (8, 64), "nvfp4"), np.ones(64, "f4")
    flipped = good[:-500] + bytes([good[-500] ^ 1]) + good[-499:]
    for bad in b"", good[:-1], flipped, other.read_bytes():
        entry.write_bytes(bad)
        y = fp4.compile(source).f(data.codes, data.scales, x, np.zeros(8, "f4"))
        assert_within_bound(y, *product(data, x))
        assert entry.read_bytes() == good


def test_folder_that_others_can_write_is_not_used(entries):
    assert compilations(start()) == 1
    entries()[0].parent.chmod(0o770)
    assert compilations(start()) == 1


@pytest.mark.parametrize("folder", [".", "v1"])
def test_nothing_is_kept_below_a_folder_that_others_can_write(entries, tmp_path, folder):
    assert _cache.write(_cache.KERNELS, "a", b"code")
    (tmp_path / folder).chmod(0o757)
    assert _cache.read(_cache.KERNELS, "a") is None
    assert not _cache.write(_cache.SCHEDULES, "b", b"")
    assert [path.name for path in tmp_path.glob("v1/*")] == ["kernels"]


def test_new_folders_are_private_whatever_the_umask(tmp_path, monkeypatch):
    monkeypatch.setenv("FP4_CACHE_DIR", str(tmp_path / "new"))
    previous = os.umask(0)
    try:
        assert _cache.write(_cache.KERNELS, "a", b"code")
    finally:
        os.umask(previous)


def test_entry_does_not_depend_on_the_flushing_of_subnormals(entries):
    pytest.importorskip("torch")
    product = """
import fp4, numpy as np
w = fp4.BlockScaled(np.full((1, 64), 0x11, "u1"), np.zeros((1, 4), "u1"), "mxfp4")
print(fp4.matvec(w, np.full(128, 2.0**127, "f4"))[0])"""
    flush = "import torch; torch.set_flush_denormal(True)"
    subprocess.run([sys.executable, "-c", flush + product], check=True)
    assert subprocess.check_output([sys.executable, "-c", product]) == b"64.0\n"


def test_another_build_has_other_entries(entries):
    assert compilations(start()) == 1
    upgrade = """
fetch = _binary.fetch
is_build = lambda function: function.__name__ == "fp4py_compiler_fingerprint"
_binary.fetch = lambda function, *a: fetch(function, *a) + b"newer" * is_build(function)"""
    assert compilations(start(upgrade)) == 1


def test_home_that_cannot_be_written_turns_it_off(tmp_path, monkeypatch):
    monkeypatch.delenv("FP4_CACHE_DIR")
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    monkeypatch.setenv("HOME", str(tmp_path))
    # Permissions do not stop root, but a file in the way does.
    (tmp_path / ".cache").touch()
    assert [compilations(start()) for _ in range(2)] == [1, 1]
    (tmp_path / ".cache").unlink()
    assert [compilations(start()) for _ in range(2)] == [1, 0]
    assert (tmp_path / ".cache" / "fp4").is_dir()
    monkeypatch.setenv("FP4_CACHE_DIR", "")
    assert compilations(start()) == 1


def test_entries_used_longest_ago_are_removed(entries, monkeypatch):
    for age, name in enumerate("abc"):
        _cache.write(_cache.KERNELS, name, bytes(68))
        os.utime(entries()[-1], (age, age))
    assert _cache.read(_cache.KERNELS, "a") == bytes(68)
    monkeypatch.setattr(_cache, "_MAX_KERNEL_BYTES", 250)
    _cache._prune_once.cache_clear()
    _cache.write(_cache.KERNELS, "d", b"")
    assert [path.name for path in entries()] == ["a", "c", "d"]


def test_token_counts_share_kernels(hardware, rng):
    data, before = random_fp4(rng, (41, 1056), "mxfp4"), len(_binary._binaries)
    for kernels, counts in enumerate([(3, 3), (17, 32), (33, 50, 64), (2049, 3000)], 1):
        for count in counts:
            x = random_vector(rng, (count, 1056), "mxfp4", "bf16")
            assert_within_bound(hardware.call(fp4.matvec, data, x), *product(data, x))
        assert len(_binary._binaries) == before + kernels


def test_warm_calls_read_their_own_arguments(hardware, rng, monkeypatch):
    for scale in 0.5, 4.0, 2.0:
        data, x = random_fp4(rng, (8, 64), "nvfp4"), rng.standard_normal((2, 64), np.float32)
        w = block_scaled(data, global_scale=scale)
        assert_within_bound(hardware.call(fp4.matvec, w, x) / scale, *product(data, x))
        np.testing.assert_array_equal(hardware.call(fp4.dequantize, w), scale * to_float64(data))
        # From here on, the long way would fail.
        monkeypatch.setattr(_binary.Binary, "call", None)


def test_warm_calls_still_notice_bad_arguments(rng):
    w, x = block_scaled(random_fp4(rng, (256, 256), "nvfp4")), rng.standard_normal(256, np.float32)
    expected = fp4.matvec(w, x, out=np.empty_like(x))
    total = np.ones_like(x)
    for count in 1, 2:
        fp4.matvec(w, x, residual=total, out=total)
        np.testing.assert_allclose(total, 1 + count * expected, atol=1e-4)
    np.testing.assert_array_equal(fp4.matvec(w, x, out=x), expected)
    total.flags.writeable = False
    with pytest.raises(ValueError, match="writable"):
        fp4.matvec(w, x, out=total)
    fp4.matvec(w, x, quantize_x=True, x_global_scale=1.0)
    with pytest.raises(ValueError, match="positive and finite"):
        fp4.matvec(w, x, quantize_x=True, x_global_scale=0.0)
    with pytest.raises(ValueError, match="expected activation"):
        fp4.matvec(w, x, activation=["silu"])
