"""What is close to a block-scaled product is left exactly as it is, with the reason."""

import numpy as np
import pytest
from commands import run

PRODUCT = """
func.func @f(%w: tensor<8x32xi8>, %s: tensor<8x4xf8E4M3FN>, %x: tensor<64xf32>,
             %init: tensor<8xf32>) -> tensor<8xf32> {
  %y = linalg.generic {
      indexing_maps = [affine_map<(m, k) -> (m, k floordiv 2)>,
                       affine_map<(m, k) -> (m, k floordiv 16)>,
                       affine_map<(m, k) -> (k)>, affine_map<(m, k) -> (m)>],
      iterator_types = ["parallel", "reduction"]}
      ins(%w, %s, %x : tensor<8x32xi8>, tensor<8x4xf8E4M3FN>, tensor<64xf32>)
      outs(%init : tensor<8xf32>) {
  ^bb0(%byte: i8, %scale: f8E4M3FN, %element: f32, %sum: f32):
    %k = linalg.index 1 : index
    %m = linalg.index 0 : index
    %wide_shift = affine.apply affine_map<(m, k) -> (k mod 2 * 4)>(%m, %k)
    %shift = arith.index_cast %wide_shift : index to i8
    %moved = arith.shrui %byte, %shift : i8
    %nibble = arith.trunci %moved : i8 to i4
    %code = arith.bitcast %nibble : i4 to f4E2M1FN
    %a = arith.extf %code : f4E2M1FN to f32
    %b = arith.extf %scale : f8E4M3FN to f32
    %weight = arith.mulf %a, %b : f32
    %term = arith.mulf %weight, %element : f32
    %next = arith.addf %sum, %term : f32
    linalg.yield %next : f32
  } -> tensor<8xf32>
  return %y : tensor<8xf32>
}"""

WEIGHT = "%weight = arith.mulf %a, %b : f32"
ROUNDED = """%whole = arith.mulf %weight, %element : f32
    %half = arith.truncf %whole : f32 to bf16
    %term = arith.extf %half : bf16 to f32"""
FROM_BITS = """%c23 = arith.constant 23 : i32
    %bits = arith.shli %wide, %c23 : i32
    %b = arith.bitcast %bits : i32 to f32"""
IN_F16 = """%half = arith.scaling_extf %code, %scale : f4E2M1FN, f8E4M3FN to f16
    %weight = arith.extf %half : f16 to f32"""


def test_the_product_itself_is_raised():
    text = run("fp4-opt", "--fp4-raise", stdin=PRODUCT)
    assert "fp4.scaled_matvec" in text
    assert "remark" not in text


@pytest.mark.parametrize(
    ("edits", "reason"),
    [
        ({"floordiv 16": "floordiv 32", "8x4x": "8x2x"}, "blocks of 16 elements"),
        ({"E4M3FN": "E8M0FNU"}, "blocks of 32 elements for scales of f8E8M0FNU, found 16"),
        ({"k floordiv 16": "k mod 4"}, "element 1 along K to use scale 0, found 1"),
        ({"8x4x": "8x5x"}, "K to be 16 times the scales"),
        ({"(m, k floordiv 16)": "(0, k floordiv 16)"}, "a scale for each block of each row"),
        ({"(m, k floordiv 16)": "(m floordiv 2, k floordiv 16)"}, "all of the scales in order"),
        ({"k mod 2 * 4": "(k + k floordiv 2) mod 2 * 4"}, "the nibbles are swapped"),
        ({"k mod 2 * 4": "(k + m) mod 2 * 4"}, "nibbles that alternate along K"),
        ({"k mod 2 * 4": "k mod 2 * 3"}, "a nibble of its byte, found other bits"),
        ({"k mod 2 * 4": "0"}, "each element along K"),
        (
            {"k mod 2 * 4": "k floordiv 32 * 4", "k floordiv 2)": "k mod 32)"},
            "to use scale",
        ),
        ({"(m, k floordiv 2)": "(k floordiv 2, m)", "8x32x": "32x8x"}, "K to be the last"),
        ({"arith.addf": "arith.subf"}, "added to the output, found 'arith.subf'"),
        ({"arith.addf": "arith.maximumf"}, "found 'arith.maximumf'"),
        ({"addf %sum,": "addf %term,"}, "found other sums"),
        ({WEIGHT: WEIGHT.replace("mulf", "subf")}, "multiplications in a term, found 'arith.subf'"),
        ({WEIGHT: WEIGHT.replace("mulf", "divf")}, "a scale for each block"),
        ({"mulf %weight, %element": "mulf %weight, %sum"}, "does not use the sum"),
        ({"mulf %a, %b": "mulf %a, %element"}, "found no such scale"),
        ({"%term = arith.mulf %weight, %element : f32": ROUNDED}, "that bf16 rounds"),
        ({WEIGHT: IN_F16}, "of which it uses only the exponent"),
        (
            {WEIGHT: IN_F16, "E4M3FN": "E8M0FNU", "floordiv 16": "floordiv 32", "8x4x": "8x2x"},
            "that f16 rounds",
        ),
        ({"E4M3FN": "E5M2"}, "found tensor<8x4xf8E5M2>"),
    ],
)
def test_left_with_a_remark(edits, reason):
    source = PRODUCT
    for old, new in edits.items():
        assert old in source
        source = source.replace(old, new)
    text = run("fp4-opt", "--fp4-raise", stdin=source)
    assert text.startswith(run("fp4-opt", stdin=source))
    assert text.count("remark: not raised") == 1
    assert reason in text


@pytest.mark.parametrize(
    "command",
    [["fp4-compile"], ["fp4-opt", "--fp4-raise=strict"], ["fp4-opt", "--fp4-pipeline=strict"]],
)
def test_a_miss_can_be_an_error(command):
    run(*command, stdin=PRODUCT)
    text = run(*command, stdin=PRODUCT.replace("addf", "subf"), status=1)
    assert "error: not raised to an fp4 op" in text
    assert "found 'arith.subf'" in text


@pytest.mark.parametrize("flag", ["--fp4-raise=relaxed", "--fp4-pipeline=relaxed"])
def test_relaxed_leaves_roundings_out(flag):
    source = PRODUCT.replace("%term = arith.mulf %weight, %element : f32", ROUNDED)
    assert "bf16 rounds; the option 'relaxed' allows that" in run(
        "fp4-opt", "--fp4-raise", stdin=source
    )
    text = run("fp4-opt", flag, stdin=source)
    assert "remark" not in text
    assert "bf16" not in text
    assert "check passed" in run("fp4-run", "--check", "--relaxed", stdin=source)


def test_the_check_reads_the_function_as_written(tmp_path):
    """`relaxed` takes the exponent 255 as NaN, and this function as infinity."""
    source = PRODUCT.replace("f8E4M3FN to f32", "i8 to i32\n" + FROM_BITS).replace(
        "%b = arith.extf", "%wide = arith.extui"
    )
    source = source.replace("f8E4M3FN", "i8").replace("8x4x", "8x2x").replace("div 16", "div 32")
    for exponent, status in (130, 0), (255, 1):
        arrays = [
            np.full((8, 32), 0x22, np.uint8),
            np.full((8, 2), exponent, np.uint8),
            np.ones(64, np.float32),
            np.ones(8, np.float32),
        ]
        for index, array in enumerate(arrays):
            np.save(tmp_path / f"{index}.npy", array)
        inputs = [f"--input={tmp_path}/{index}.npy" for index in range(4)]
        text = run("fp4-run", "--check", "--relaxed", *inputs, stdin=source, status=status)
        assert ("check failed" if status else "check passed") in text


def test_tosa_of_other_elements():
    source = """func.func @f(%w: tensor<32xf8E4M3FN>, %s: tensor<1xf8E8M0FNU>) -> tensor<32xf32> {
      %0 = tosa.cast_from_block_scaled %w, %s {block_size = #tosa.block_size<BLOCK_SIZE_32>}
          : (tensor<32xf8E4M3FN>, tensor<1xf8E8M0FNU>) -> tensor<32xf32>
      return %0 : tensor<32xf32>
    }"""
    text = run("fp4-opt", "--fp4-raise", stdin=source)
    assert text.startswith(run("fp4-opt", stdin=source))
    assert "expected elements of 'f4E2M1FN', found f8E4M3FN" in text


def test_no_remark_without_fp4():
    source = """func.func @f(%a: tensor<4x4xf32>) -> tensor<4x4xf32> {
      %0 = linalg.matmul ins(%a, %a : tensor<4x4xf32>, tensor<4x4xf32>)
          outs(%a : tensor<4x4xf32>) -> tensor<4x4xf32>
      return %0 : tensor<4x4xf32>
    }"""
    assert run("fp4-opt", "--fp4-raise", stdin=source) == run("fp4-opt", stdin=source)
