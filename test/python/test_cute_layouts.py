"""The block-scaled `mma`, lowered and simulated, on fragments that NVIDIA's CuTe lays out."""

import importlib.util
from pathlib import Path

import fp4
import numpy as np
import pytest
from commands import find, run
from reference import BLOCKS, FORMATS, SCALE_ELEMENTS, assert_within_bound, product, random_fp4

# Each lane's row of %words has four words of A, two of B, and one of scales for each.
KERNEL = """
!words = memref<32x8xi32>
!sums = memref<32x4xf32>
module attributes {{fp4.signatures = {{f = (tensor<32x8xi32>) -> tensor<32x4xf32>}},
                   fp4.target = "sm_120a", gpu.container_module}} {{
  func.func @f(%words: memref<32x8xi32, strided<[?, 1]>>,
               %sums: memref<32x4xf32, strided<[?, 1]>> {{fp4.result}}) attributes {{fp4.owned}} {{
    %c1 = arith.constant 1 : index
    %c32 = arith.constant 32 : index
    %in:6 = memref.extract_strided_metadata %words
        : memref<32x8xi32, strided<[?, 1]>> -> memref<i32>, index, index, index, index, index
    %out:6 = memref.extract_strided_metadata %sums
        : memref<32x4xf32, strided<[?, 1]>> -> memref<f32>, index, index, index, index, index
    gpu.launch_func @kernels::@mma blocks in (%c1, %c1, %c1) threads in (%c32, %c1, %c1)
        args(%in#0 : memref<i32>, %out#0 : memref<f32>) {{fp4.launch = #fp4.launch<>}}
    return
  }}
  gpu.module @kernels attributes {{fp4.owned}} {{
    gpu.func @mma(%in: memref<i32>, %out: memref<f32>) kernel
        attributes {{fp4.launch = #fp4.launch<>, known_block_size = array<i32: 32, 1, 1>}} {{
      %words = memref.reinterpret_cast %in to offset: [0], sizes: [32, 8], strides: [8, 1]
          : memref<i32> to !words
      %sums = memref.reinterpret_cast %out to offset: [0], sizes: [32, 4], strides: [4, 1]
          : memref<f32> to !sums
      %lane = gpu.thread_id x
      %c0 = arith.constant 0 : index
      %c4 = arith.constant 4 : index
      %c6 = arith.constant 6 : index
      %c7 = arith.constant 7 : index
      %0 = fp4.load %words[%lane, %c0] alignment 4 : !words, vector<4xi32>
      %1 = fp4.load %words[%lane, %c4] alignment 4 : !words, vector<2xi32>
      %2 = fp4.load %words[%lane, %c6] alignment 4 : !words, vector<1xi{bits}>
      %3 = fp4.load %words[%lane, %c7] alignment 4 : !words, vector<1xi{bits}>
      %a = vector.bitcast %0 : vector<4xi32> to vector<32xf4E2M1FN>
      %b = vector.bitcast %1 : vector<2xi32> to vector<16xf4E2M1FN>
      %sa = vector.bitcast %2 : vector<1xi{bits}> to {scales}
      %sb = vector.bitcast %3 : vector<1xi{bits}> to {scales}
      %zero = arith.constant dense<0.0> : vector<4xf32>
      %d = fp4.multiply_tiles mma_scale_m16n8k64 %a, %b scales(%sa, %sb : {scales}, {scales})
          into %zero : vector<32xf4E2M1FN>, vector<16xf4E2M1FN>, vector<4xf32>
      vector.store %d, %sums[%lane, %c0] {{alignment = 4}} : !sums, vector<4xf32>
      gpu.return
    }}
  }}
}}
"""


@pytest.fixture(scope="module")
def layouts(tmp_path_factory):
    """For each format, the places of A, B, their scales and C, as lanes by values."""
    package = importlib.util.find_spec("cutlass_library")
    if not package:
        pytest.skip("needs the headers of nvidia-cutlass")
    cute = Path(package.submodule_search_locations[0], "source/include")
    cuda = Path(find("ptxas")).resolve().parents[1] / "include"
    program = tmp_path_factory.mktemp("cute") / "layouts"
    flags = "-xc++", "-std=c++17", "-w", f"-I{cute}", f"-I{cuda}", f"-I{cuda}/cccl"
    run("c++", *flags, Path(__file__).with_name("cute_layouts.cu"), "-o", program)
    tables = [np.array(line.split(), int).reshape(32, -1) for line in run(program).splitlines()]
    return {"nvfp4": tables[:5], "mxfp4": tables[5:]}


def distribute(operand, code_places, scale_places):
    """Each lane's words of codes, and its word of scales."""
    rows, block = len(operand.codes), BLOCKS[operand.format]
    k, row = np.divmod(code_places, rows)
    nibbles = operand.codes[row, k // 2] >> 4 * (k % 2) & 15
    codes = nibbles[:, ::2] | nibbles[:, 1::2] << 4
    # CuTe gives a scale for each element, and passes each block's once, from the lowest byte up.
    k, row = np.divmod(scale_places[:, ::block], rows)
    scales = np.pad(operand.scales[row, k // block], [(0, 0), (0, 4 - 64 // block)])
    return [np.ascontiguousarray(part, np.uint8).view(np.int32) for part in (codes, scales)]


@pytest.mark.parametrize("format", FORMATS)
def test_lanes_and_scales(rng, layouts, format):
    a_places, b_places, sa_places, sb_places, c_places = layouts[format]
    w, x = random_fp4(rng, (16, 64), format), random_fp4(rng, (8, 64), format)
    if format == "nvfp4":
        w, x = (operand._replace(scales=operand.scales & 127) for operand in (w, x))
    (a, sa), (b, sb) = distribute(w, a_places, sa_places), distribute(x, b_places, sb_places)

    blocks = 64 // BLOCKS[format]
    source = KERNEL.format(bits=8 * blocks, scales=f"vector<{blocks}x{SCALE_ELEMENTS[format]}>")
    lowered = run("fp4-opt", "--fp4-conversion-pipeline=target=sm_120a", stdin=source)
    found = fp4.compile(lowered, "sm_120a", simulate=True).f(np.hstack([a, b, sa, sb]))
    assert_within_bound(found, *(matrix.ravel()[c_places] for matrix in product(w, x)))
