"""Vectors grouped by expert, under any routing."""

import fp4
import numpy as np
import pytest
from commands import run
from conftest import TARGETS
from devices import Device
from reference import product, random_fp4, random_vector
from sources import operand, tensor
from test_decoding import ACTIVATIONS, assert_close, expert_sums

OWNED = "epilogue_in_registers = true, share_vectors = true, prefetch_to_shared = true"
SCHEDULES = {
    "cpu": ["<simd_dot, lanes = 1 x 1>, vectors = 3, rows = 8, step_rows = 2, step_k = 128"],
    "sm": [
        "<mma, lanes = 8 x 4>, vectors = 8, rows = 32, k_subgroups = 2, step_rows = 32, "
        "step_k = 128, prefetch = 1, prefetch_to_shared = true",
        "<mma, lanes = 8 x 4>, vectors = 16, rows = 32, row_subgroups = 2, step_rows = 16, "
        f"step_k = 128, prefetch = 2, {OWNED}",
    ],
    "sm_90a": [
        "<wgmma, lanes = 8 x 4>, vectors = 24, rows = 64, row_subgroups = 4, step_rows = 16, "
        f"step_k = 128, prefetch = 2, convert_vectors = {converts}, {OWNED}"
        for converts in ("false", "true")
    ],
    "gfx": [
        "<mfma, lanes = 16 x 4>, vectors = 16, rows = 16, step_rows = 16, step_k = 128, "
        "prefetch = 1",
        "<mfma, lanes = 16 x 4>, vectors = 32, rows = 32, row_subgroups = 2, step_rows = 16, "
        f"step_k = 128, prefetch = 1, {OWNED}",
    ],
}
DEVICES = [*(p.values[0] for p in TARGETS), ("sm_90a", False), ("sm_90a", True)]
CASES = [
    pytest.param(target, simulate, schedule, id=f"{'simulated ' * simulate}{target} {index}")
    for target, simulate in dict.fromkeys(DEVICES)
    for index, schedule in enumerate(
        next(
            SCHEDULES[key]
            for key in (target, "cpu", "sm", "gfx")
            if key in SCHEDULES and target.startswith(key)
        )
    )
]


def source(experts, m, k, choices, schedule=None):
    matrix, use = operand("a", (experts, m, k), "nvfp4")
    x, ids = tensor(("?", choices, k), "bf16"), tensor(("?", choices), "i64")
    y = tensor(("?", choices, m), "f32")
    clause = f"schedule(#fp4.schedule<atom = {schedule}, group_experts = true>)" if schedule else ""
    return f"""func.func @f({matrix}, %x: {x}, %ids: {ids}, %init: {y}) -> {y} {{
      %y = fp4.scaled_matvec matrix({use}) vector(%x : {x}) experts(%ids : {ids})
          outs(%init : {y}) {clause} -> {y}
      return %y : {y}
    }}"""


def list_routings(rng, experts, shape):
    yield rng.integers(0, experts, shape)
    yield np.full(shape, experts - 1)
    yield rng.choice([-1, experts, 1 << 32, 0, 2], shape)
    yield np.full(shape, -1)
    yield rng.integers(0, experts, (1, shape[1]))
    yield np.zeros((0, shape[1]), np.int64)


@pytest.mark.parametrize(("target", "simulate", "schedule"), CASES)
def test_any_routing(rng, target, simulate, schedule):
    experts, m, k = 19, 36, 400
    function = Device(target, simulate).compile(source(experts, m, k, 3, schedule))
    w = random_fp4(rng, (experts, m, k), "nvfp4")
    for ids in list_routings(rng, experts, (13, 3)):
        x = random_vector(rng, (*ids.shape, k), "nvfp4", "bf16")
        init = rng.standard_normal((*ids.shape, m)).astype(np.float32)
        y = function(w, x, ids, init)
        assert y.shape == init.shape
        if ids.size:
            assert_close(y, init + expert_sums(w, x, ids))


def test_many_tokens_and_experts(hardware, rng):
    """So many that several workgroups share the sorting."""
    experts, tokens = 512, 65536
    w = random_fp4(rng, (experts, 16, 32), "nvfp4")
    x = random_vector(rng, (tokens, 32), "nvfp4", "bf16")
    ids = (rng.random((tokens, 2)) ** 3 * (experts + 9)).astype(np.int32)
    y = hardware.call(fp4.matvec, w, x, experts=ids, out_dtype=np.float32)
    for expert in range(experts):
        chosen = ids == expert
        if chosen.any():
            assert_close(y[chosen], product(w[expert], x[chosen.nonzero()[0]])[0])
    np.testing.assert_array_equal(y[ids >= experts], 0)


def test_sorting_by_several_simulated_workgroups(rng):
    w, x = random_fp4(rng, (3, 16, 32), "nvfp4"), random_vector(rng, (700, 3, 32), "nvfp4", "bf16")
    ids = rng.integers(-1, 3, (700, 3))
    function = Device("sm_90", simulate=True).compile(source(3, 16, 32, 3, SCHEDULES["sm"][0]))
    assert_close(function(w, x, ids, np.zeros((700, 3, 16), np.float32)), expert_sums(w, x, ids))


def test_gate_and_up(device, rng):
    m, k = (512, 2048) if device.is_gpu else (128, 512)
    gate, up = (random_fp4(rng, (4, m, k), "mxfp4", range(118, 122)) for _ in range(2))
    x, ids = random_vector(rng, (16, k), "mxfp4", "bf16"), rng.integers(0, 2, (16, 2))
    options = {"up": up, "experts": ids, "activation": "silu", "out_dtype": np.float32}
    expected = ACTIVATIONS["silu"](expert_sums(gate, x, ids)) * expert_sums(up, x, ids)
    assert_close(device.call(fp4.matvec, gate, x, **options), expected)


@pytest.mark.parametrize("target", ["cpu", "sm_80", "sm_90a", "gfx942", "gfx950"])
@pytest.mark.parametrize(("tokens", "is_grouped"), [(1, False), (512, True)])
def test_default(target, tokens, is_grouped):
    text = source(128, 1536, 2048, 8).replace("?", str(tokens))
    chosen = run("fp4-opt", f"--fp4-select-schedule=target={target}", stdin=text)
    assert ("group_experts = true" in chosen) == is_grouped


@pytest.mark.parametrize(("target", "simulate"), dict.fromkeys(DEVICES))
def test_batch_invariance(rng, target, simulate):
    device = Device(target, simulate)
    w, x = random_fp4(rng, (3, 16, 1024), "nvfp4"), random_vector(rng, (16, 1024), "nvfp4", "bf16")
    ids = rng.integers(0, 3, (16, 2))
    options = {"batch_invariant": True, "out_dtype": np.float32}
    together = device.call(fp4.matvec, w, x, experts=ids, **options)
    alone = device.call(fp4.matvec, w, x[5:6], experts=ids[5:6], **options)
    np.testing.assert_array_equal(alone, together[5:6])
