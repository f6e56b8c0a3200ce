"""No read leaves its tensor, and no number is narrowed without a word."""

import fp4
import numpy as np
import pytest
from commands import run
from reference import product, random_fp4
from sources import product_source

T = "tensor<?xf32>"
MEMORY = np.arange(100, dtype=np.float32)


def gather(index, spelling, x=T, y=T):
    """y[d0] = x[index], by an indexing map or by tensor.extract."""
    inputs, element, maps = f"ins(%x : {x})", "%a: f32, ", f"affine_map<(d0) -> ({index})>, "
    body = ""
    if spelling == "extract":
        inputs = element = maps = ""
        body = f"""%i = linalg.index 0 : index
          %j = affine.apply affine_map<(d0) -> ({index})>(%i)
          %a = tensor.extract %x[%j] : {x}"""
    return f"""func.func @f(%x: {x}, %o: {y}) -> {y} {{
      %y = linalg.generic {{indexing_maps = [{maps}affine_map<(d0) -> (d0)>],
          iterator_types = ["parallel"]}} {inputs} outs(%o : {y}) {{
      ^bb0({element}%b: f32):
        {body}
        linalg.yield %a : f32
      }} -> {y}
      return %y : {y}
    }}"""


INDICES = {
    "d0 * 2": lambda i: i * 2,
    "d0 + 1": lambda i: i + 1,
    "3": lambda i: 0 * i + 3,
    "5 - d0": lambda i: 5 - i,
    "d0 floordiv 2": lambda i: i // 2,
    "d0 ceildiv 3": lambda i: -(-i // 3),
    "d0 mod 4": lambda i: i % 4,
    "(d0 - 2) mod 5": lambda i: (i - 2) % 5,
    "(d0 - 3) floordiv 2 + 2": lambda i: (i - 3) // 2 + 2,
}


@pytest.mark.parametrize("spelling", ["map", "extract"])
@pytest.mark.parametrize("index", INDICES)
def test_call_fails_just_when_an_index_is_outside(index, spelling):
    function = fp4.compile(gather(index, spelling), "cpu").f
    for size, count in np.ndindex(10, 10):
        x, indices = MEMORY[50 : 50 + size], INDICES[index](np.arange(count))
        if overrun := max([0, *-indices, *(indices - size + 1)]):
            with pytest.raises(ValueError, match=f"overrun of dimension 0 .* found {overrun}$"):
                function(x, MEMORY[:count])
        else:
            np.testing.assert_array_equal(function(x, MEMORY[:count]), x[indices])


@pytest.mark.parametrize("spelling", ["map", "extract"])
def test_static_overrun_is_a_compile_error(spelling):
    """Upstream's verifier tries only the first and the last iteration."""
    with pytest.raises(fp4.CompileError, match=r"overrun of dimension 0 .* found 2"):
        fp4.compile(gather("d0 mod 4", spelling, "tensor<2xf32>", "tensor<5xf32>"), "cpu")


def test_static_map_whose_terms_share_a_loop():
    index, y = "d0 floordiv 2 + (d0 mod 2) * 4", "tensor<7xf32>"
    function = fp4.compile(gather(index, "map", y, y), "cpu").f
    assert function(MEMORY[:7], MEMORY[:7]).tolist() == [0, 4, 1, 5, 2, 6, 3]
    with pytest.raises(fp4.CompileError, match="overrun"):
        fp4.compile(gather(index, "map", "tensor<6xf32>", y), "cpu")


@pytest.mark.parametrize("spelling", ["map", "extract"])
def test_index_that_wraps_around(spelling):
    function = fp4.compile(gather(f"d0 * {1 << 62}", spelling), "cpu").f
    with pytest.raises(ValueError, match="overrun"):
        function(MEMORY, MEMORY[:5])


def test_indices_from_a_tensor_give_nan_outside(device, tmp_path):
    source = f"""func.func @f(%x: {T}, %ids: tensor<6xi64>) -> (tensor<6xf32>, tensor<2xf32>) {{
      %empty = tensor.empty() : tensor<6xf32>
      %y = linalg.map ins(%ids : tensor<6xi64>) outs(%empty : tensor<6xf32>) (%id: i64, %o: f32) {{
        %i = arith.index_cast %id : i64 to index
        %a = tensor.extract %x[%i] : {T}
        linalg.yield %a : f32
      }}
      %c0 = arith.constant 0 : index
      %first = tensor.extract %ids[%c0] : tensor<6xi64>
      %offset = arith.index_cast %first : i64 to index
      %z = tensor.extract_slice %x[%offset][2][2] : {T} to tensor<2xf32>
      return %y, %z : tensor<6xf32>, tensor<2xf32>
    }}"""
    call, nan = device.compile(source), np.nan
    for first, pair in (1, [1, 3]), (2, [nan, nan]):
        y, z = call(MEMORY[:4], np.int64([first, 3, 4, -1, 1 << 40, -(1 << 63)]))
        np.testing.assert_array_equal(y, [first, 3, nan, nan, nan, nan])
        np.testing.assert_array_equal(z, pair)
    with pytest.raises(ValueError, match="overrun"):
        call(MEMORY[:0], np.zeros(6, np.int64))
    np.save(tmp_path / "x.npy", MEMORY[:4])
    np.save(tmp_path / "ids.npy", np.int64([2, 3, 4, -1, 0, 9]))
    inputs = [f"--input={tmp_path}/{name}.npy" for name in ("x", "ids")]
    assert "check passed" in run("fp4-run", "--check", *inputs, *device.flags, stdin=source)


def test_rows_chosen_by_a_tensor(rng):
    slices = """%first = tensor.extract %row[] : tensor<index>
      %b = tensor.extract_slice %a[%first, 0][4, 32][1, 1]
          : tensor<8x32xf4E2M1FN> to tensor<4x32xf4E2M1FN>
      %sb = tensor.extract_slice %sa[%first, 0][4, 2][1, 1]
          : tensor<8x2xf8E4M3FN> to tensor<4x2xf8E4M3FN>
      %y ="""
    source = product_source((4, 32), (32,), kind="f16").replace("<4x", "<8x", 2)
    source = source.replace("(%a, %sa", "(%b, %sb").replace("%y =", slices)
    source = source.replace("%init:", "%row: tensor<index>, %init:")
    with pytest.raises(fp4.CompileError, match="found one read from a tensor"):
        fp4.compile(source, "sm_90")
    function = fp4.compile(source, "cpu").f
    w, x = random_fp4(rng, (8, 32), "nvfp4", [0x38]), np.ones(32, np.float16)
    for row, expected in (3, product(w, x)[0][3:7]), (5, np.full(4, np.nan)):
        y = function(w.codes, w.scales, x, np.array(row), np.zeros(4, np.float32))
        np.testing.assert_array_equal(y, expected)


def test_host_numbers_that_wrap_around():
    module = fp4.compile(
        f"""func.func @slice(%x: {T}, %offset: index, %size: index, %stride: index) -> {T} {{
          %y = tensor.extract_slice %x[%offset][%size][%stride] : {T} to {T}
          return %y : {T}
        }}
        func.func @corner(%x: {T}, %m: index, %n: index) -> tensor<1x1xf32> {{
          %rows = tensor.expand_shape %x [[0, 1]] output_shape [%m, %n] : {T} into tensor<?x?xf32>
          %y = tensor.extract_slice %rows[1, 2][1, 1][1, 1] : tensor<?x?xf32> to tensor<1x1xf32>
          return %y : tensor<1x1xf32>
        }}
        func.func @extent(%x: {T}, %axis: index) -> tensor<1xindex> {{
          %size = tensor.dim %x, %axis : {T}
          %y = tensor.splat %size : tensor<1xindex>
          return %y : tensor<1xindex>
        }}""",
        "cpu",
    )
    x = MEMORY[:8]
    assert module.slice(x, 6, 3, -2).tolist() == [6, 4, 2]
    assert module.corner(x, 2, 4) == 6 and module.extent(x, 0) == 8
    for function, numbers in [
        (module.slice, (0, 5, 1 << 62)),
        (module.slice, (0, 3, -(1 << 63))),
        (module.slice, ((1 << 63) - 1, 2, 1)),
        (module.slice, (4, -1, 0)),
        (module.corner, (4, (1 << 62) + 2)),
        (module.corner, (-2, -4)),
        (module.extent, (1 << 40,)),
    ]:
        with pytest.raises(ValueError, match=r"overrun|expected a size"):
            function(x, *numbers)


def test_chain_of_slices_is_one_slice():
    """Bufferization would take cubic time."""
    steps = "".join(
        f"%v{n + 1} = tensor.extract_slice %v{n}[1][{1003 - n}][1] "
        f": tensor<{1004 - n}xf32> to tensor<{1003 - n}xf32>\n"
        for n in range(1000)
    )
    source = f"""func.func @f(%v0: tensor<1004xf32>) -> tensor<2xf32> {{
      {steps} %y = tensor.extract_slice %v1000[1][2][2] : tensor<4xf32> to tensor<2xf32>
      return %y : tensor<2xf32>
    }}"""
    assert (
        run("fp4-opt", "--fp4-partition=standalone", "--fp4-expand-formats", stdin=source).count(
            "extract_slice"
        )
        == 1
    )
    assert fp4.compile(source, "cpu").f(np.arange(1004, dtype=np.float32)).tolist() == [1001, 1003]


@pytest.mark.parametrize(
    ("element", "fitting", "others"),
    [
        ("i1", {True: 1, 0: 0}, [2, -1]),
        ("i8", {-128: -128, 255: -1}, [-129, 256]),
        ("i32", {-(2**31): -(2**31), 2**32 - 1: -1}, [2**32 + 5, 2**70, np.int64(2**40)]),
        ("i64", {2**64 - 1: -1}, [2**64, -(2**63) - 1]),
        ("index", {2**63 - 1: 2**63 - 1}, [2**63]),
        ("f16", {65519: 65504, 0: 0, -np.inf: -np.inf, 2**-24: 2**-24}, [65520, 1e-9, 10**400]),
        ("f32", {1 / 3: np.float32(1 / 3), np.nan: np.nan}, [1e39, -1e-50]),
    ],
)
def test_scalars_that_do_not_fit(element, fitting, others):
    t = f"tensor<1x{element}>"
    source = f"func.func @f(%a: {element}) -> {t} {{ %y = tensor.splat %a : {t} return %y : {t} }}"
    function = fp4.compile(source, "cpu").f
    for number, expected in fitting.items():
        np.testing.assert_array_equal(function(number), [expected])
    for number in others:
        with pytest.raises(ValueError, match=f"expected argument 0 .*from .* for {element}, found"):
            function(number)


@pytest.mark.parametrize("scale", [1e-50, 1e39, 10**400], ids=["small", "large", "no float"])
def test_global_scales_that_do_not_fit(scale):
    x = np.ones(64, np.float32)
    w = fp4.quantize(x[None], "nvfp4")

    def scaled(number):
        return fp4.BlockScaled(w.codes, w.scales, "nvfp4", global_scale=number)

    for call in [
        lambda number: fp4.matvec(w, x, quantize_x=True, x_global_scale=number),
        lambda number: fp4.matvec(scaled(number), x),
        lambda number: fp4.dequantize(scaled(number)),
        lambda number: fp4.quantize(x, "nvfp4", global_scale=number),
    ]:
        call(2.0)  # A call like an earlier one takes a shorter way.
        with pytest.raises(ValueError, match=r"to have a magnitude from 1.4e-45 to 3.4e\+38"):
            call(scale)
