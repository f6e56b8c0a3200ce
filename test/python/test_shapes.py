"""Shapes, strides and schedules that fit no tile."""

import numpy as np
import pytest
from devices import Device
from reference import (
    BLOCKS,
    FORMATS,
    VECTORS,
    assert_within_bound,
    product,
    random_fp4,
    random_vector,
)
from sources import product_source

FORMS = {
    "single": ((), ()),
    "several": ((), (3,)),
    "batch": ((2,), ()),
    "batch of several": ((2,), (5,)),
}


def check_matvec(device, rng, matrix, vector, format, kind, **placement):
    w, x = random_fp4(rng, matrix, format), random_vector(rng, vector, format, kind)
    assert_within_bound(device.matvec(w, x, **placement), *product(w, x))


def check_function(function, rng, matrix, vector, format, kind, **placement):
    w, x = random_fp4(rng, matrix, format), random_vector(rng, vector, format, kind)
    sums, magnitudes = product(w, x)
    init = rng.standard_normal(sums.shape).astype(np.float32)
    assert_within_bound(function(w, x, init, **placement), sums + init, magnitudes + abs(init))


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("kind", VECTORS)
@pytest.mark.parametrize("format", FORMATS)
def test_every_form(device, rng, format, kind, form):
    batch, vectors = FORMS[form]
    check_matvec(device, rng, (*batch, 37, 1152), (*batch, *vectors, 1152), format, kind)


@pytest.mark.parametrize("kind", ["fp4", "bf16"])
@pytest.mark.parametrize(
    ("format", "m", "k"),
    [
        *[("nvfp4", 1, 16), ("nvfp4", 3, 48), ("nvfp4", 464, 768), ("nvfp4", 131, 2064)],
        *[("mxfp4", 1, 32), ("mxfp4", 1856, 256), ("mxfp4", 33, 1280), ("mxfp4", 577, 2880)],
        *[("nvfp4", 19, 28672), ("mxfp4", 9, 53280), ("nvfp4", 9001, 64)],
    ],
)
def test_ragged(device, rng, format, m, k, kind):
    check_matvec(device, rng, (2, m, k), (2, k), format, kind)


@pytest.mark.parametrize("simulate", [False, True], ids=["sm_90", "simulated sm_90"])
@pytest.mark.parametrize("constant_matrix", [False, True])
@pytest.mark.parametrize(
    ("format", "kind", "matrix", "vectors"),
    [
        pytest.param("nvfp4", "fp4", (2, 48, 3088), (2,), id="short tiles"),
        pytest.param("mxfp4", "bf16", (80, 2880), (), id="short tiles of mma_dot"),
        pytest.param("nvfp4", "bf16", (1200, 2048), (), id="half the threads"),
        pytest.param("nvfp4", "f16", (400, 18944), (), id="over 512 threads span K"),
        pytest.param("nvfp4", "bf16", (16, 32784), (), id="no workgroup spans K"),
        pytest.param("nvfp4", "bf16", (14336, 384), (9,), id="two subgroups a tile"),
        pytest.param("mxfp4", "bf16", (21150, 288), (8,), id="one subgroup a tile"),
        pytest.param("nvfp4", "bf16", (550, 1152), (40,), id="32 vectors a tile"),
    ],
)
def test_each_kind_of_default(rng, simulate, constant_matrix, format, kind, matrix, vectors):
    device = Device("sm_90", simulate)
    w, x = random_fp4(rng, matrix, format), random_vector(rng, (*vectors, matrix[-1]), format, kind)
    assert_within_bound(device.matvec(w, x, constant_matrix=constant_matrix), *product(w, x))


@pytest.mark.parametrize("kind", ["fp4", "f16"])
@pytest.mark.parametrize("format", FORMATS)
def test_strided_and_unaligned(device, rng, format, kind):
    for offset, padding in [(0, 16), (0, 8), (0, 1), (8, 0), (1, 0), (3, 5)]:
        shapes = (2, 45, 2048), (2, 2, 2048)
        check_matvec(device, rng, *shapes, format, kind, offset=offset, padding=padding)


@pytest.mark.parametrize("kind", ["fp4", "bf16"])
@pytest.mark.parametrize("format", FORMATS)
def test_one_dynamic_function_serves_every_size(device, rng, format, kind):
    function = device.compile(product_source("???", "???", format, kind))
    sizes = [(1, 1, 1, 1), (2, 3, 67, 33), (1, 5, 200, 512), (3, 1, 8, 130)]
    sizes += [(0, 2, 3, 4), (2, 0, 3, 4), (2, 3, 0, 4), (2, 3, 4, 0)]
    for batches, n, m, blocks in sizes:
        k = blocks * BLOCKS[format]
        for offset in 0, 1:
            check_function(
                function, rng, (batches, m, k), (batches, n, k), format, kind, offset=offset
            )


@pytest.mark.parametrize(
    ("matrix", "vector"),
    [((0, 64), (64,)), ((5, 0), (0,)), ((5, 64), (0, 64)), ((0, 5, 64), (0, 64))],
)
def test_static_empty(device, rng, matrix, vector):
    function = device.compile(product_source(matrix, vector))
    check_function(function, rng, matrix, vector, "nvfp4", "fp4")


@pytest.mark.parametrize(
    ("matrix", "vector"), [((24, "?"), (256,)), (("?", 256), ("?",)), ((24, 256), ("?", "?"))]
)
def test_partly_dynamic(device, rng, matrix, vector):
    function = device.compile(product_source(matrix, vector))
    check_function(function, rng, (24, 256), (3, 256)[-len(vector) :], "nvfp4", "fp4")


def test_sizes_that_disagree_are_an_error(device, rng):
    function = device.compile(product_source("??", "?"))
    w, x = random_fp4(rng, (8, 64), "nvfp4"), random_fp4(rng, (64,), "nvfp4")
    init = np.zeros(8, np.float32)
    with pytest.raises(ValueError, match=r"dimension 0 of outs \(M\) to be 8, found 7"):
        function(w, x, init[:7])
    with pytest.raises(ValueError, match=r"dimension 0 of vector \(K\) to be 64, found 32"):
        function(w, x.codes[:16], x.scales, init)
    with pytest.raises(ValueError, match=r"of matrix scales \(K\) to be 4, found 3"):
        function(w.codes, w.scales[:, :3], x, init)
    with pytest.raises(ValueError, match=r"\(K\) modulo 16 to be 0, found 14"):
        function(w.codes[:, :31], w.scales, x, init)
