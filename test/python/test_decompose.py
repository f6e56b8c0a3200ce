"""What `--fp4-decompose` leaves gives the op's bytes when upstream alone runs it."""

import re

import numpy as np
import pytest
from commands import BUILD, run
from reference import quantize, swizzle

LOWERING = [
    "--one-shot-bufferize",
    "--convert-linalg-to-loops",
    "--convert-vector-to-scf",
    "--expand-strided-metadata",
    "--lower-affine",
    "--convert-scf-to-cf",
    "--convert-to-llvm",
    "--reconcile-unrealized-casts",
]


def constant(array):
    return f'arith.constant dense<"0x{array.tobytes().hex()}">'


def count_differences(body, found, expected):
    """Runs `body`, and compares its tensor of bytes `found` with `expected`."""
    type = "tensor<" + "".join(f"{size}x" for size in expected.shape) + "i8>"
    source = f"""func.func @main() -> i32 {{
      {body}
      %expected = {constant(expected)} : {type}
      %differs = arith.cmpi ne, {found}, %expected : {type}
      %ones = arith.extui %differs : {type.replace("i8", "i1")} to {type.replace("i8", "i32")}
      %zero = arith.constant dense<0> : tensor<i32>
      %sum = linalg.reduce {{ arith.addi }} ins(%ones : {type.replace("i8", "i32")})
          outs(%zero : tensor<i32>) dimensions = {list(range(expected.ndim))}
      %count = tensor.extract %sum[] : tensor<i32>
      return %count : i32
    }}"""
    text = run("fp4-opt", "--fp4-decompose", "--convert-elementwise-to-linalg", stdin=source)
    assert "fp4." not in text
    tools = re.search(r"LLVM_DIR:PATH=(.*)/lib/", (BUILD / "CMakeCache.txt").read_text())[1]
    lowered = run(f"{tools}/bin/mlir-opt", *LOWERING, stdin=text)
    return int(run(f"{tools}/bin/mlir-runner", "--entry-point-result=i32", stdin=lowered))


@pytest.mark.parametrize(
    ("format", "rule"), [("mxfp4", "floor"), ("mxfp4", "even"), ("mxfp4", "rceil"), ("nvfp4", None)]
)
def test_quantize(format, rule, rng):
    # Quarters hit every tie.
    x = np.concatenate([rng.integers(-28, 29, (8, 64)) / 4, rng.standard_normal((8, 64))]).astype(
        np.float32
    )
    x[0, :32], x[1, 0], x[2, 40], x[3] = 0, np.nan, np.inf, x[3] * 2.0**-126
    expected = quantize(x, format, *[rule] * bool(rule))
    blocks = f"16x{expected.scales.shape[1]}x"
    scales = f"tensor<{blocks}{'f8E8M0FNU' if rule else 'f8E4M3FN'}>"
    body = f"""%x = {constant(x)} : tensor<16x64xf32>
      %q, %s = fp4.quantize %x {f"rule({rule})" if rule else ""}
          : tensor<16x64xf32> to tensor<16x64xf4E2M1FN>, {scales}
      %codes = fp4.to_bytes %q : tensor<16x64xf4E2M1FN> to tensor<16x32xi8>
      %scales = arith.bitcast %s : {scales} to tensor<{blocks}i8>"""
    assert count_differences(body, "%codes", expected.codes) == 0
    assert count_differences(body, "%scales", expected.scales) == 0
    assert count_differences(body, "%codes", expected.codes ^ 1) == expected.codes.size


def test_layouts_and_bytes(rng):
    codes = rng.integers(0, 256, (16, 32), np.uint8)
    body = f"""%bytes = {constant(codes)} : tensor<16x32xi8>
      %w = fp4.from_bytes %bytes : tensor<16x32xi8> to tensor<16x64xf4E2M1FN>
      %flat = fp4.swizzle %w layout(aiter_codes) : tensor<16x64xf4E2M1FN> to tensor<1024xf4E2M1FN>
      %stored = fp4.to_bytes %flat : tensor<1024xf4E2M1FN> to tensor<512xi8>
      %plain = fp4.unswizzle %flat layout(aiter_codes)
          : tensor<1024xf4E2M1FN> to tensor<16x64xf4E2M1FN>
      %again = fp4.to_bytes %plain : tensor<16x64xf4E2M1FN> to tensor<16x32xi8>"""
    assert count_differences(body, "%stored", swizzle(codes, "aiter codes").ravel()) == 0
    assert count_differences(body, "%again", codes) == 0
