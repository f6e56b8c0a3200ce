"""Reductions that are no product, against NumPy."""

import numpy as np
import pytest
from commands import run

ROWS = "affine_map<(n, k) -> (n, k)>"


def check(source, device, arguments, expected):
    np.testing.assert_allclose(device.compile(source)(*arguments), expected, rtol=1e-5, atol=1e-6)
    assert "check passed" in run("fp4-run", "--check", *device.flags, stdin=source)


@pytest.mark.parametrize("dims", [(2,), (0,), (0, 2), (0, 1, 2)])
def test_sums_of_dynamic_sizes(dims, device, rng):
    kept = "tensor<" + "?x" * (3 - len(dims)) + "f32>"
    source = f"""func.func @f(%x: tensor<?x?x?xf32>, %init: {kept}) -> {kept} {{
      %y = linalg.reduce {{ arith.addf }} ins(%x : tensor<?x?x?xf32>) outs(%init : {kept})
          dimensions = {list(dims)}
      return %y : {kept}
    }}"""
    function = device.compile(source)
    for shape in (3, 300, 7), (2, 5, 0):
        x = rng.integers(-9, 9, shape).astype(np.float32)
        init = np.asarray(np.ones_like(x.sum(dims)))
        np.testing.assert_array_equal(function(x, init), x.sum(dims) + 1)


def test_softmax(device, rng):
    source = """func.func @f(%x: tensor<3x70xf32>) -> tensor<3x70xf32> {
      %empty = tensor.empty() : tensor<3x70xf32>
      %y = linalg.softmax dimension(1) ins(%x : tensor<3x70xf32>)
          outs(%empty : tensor<3x70xf32>) -> tensor<3x70xf32>
      return %y : tensor<3x70xf32>
    }"""
    x = rng.standard_normal((3, 70)).astype(np.float32)
    check(source, device, [x], np.exp(x) / np.exp(x).sum(-1, keepdims=True))


def test_argmax_keeps_its_dimension(device, rng):
    kept = "affine_map<(n, k) -> (n, 0)>"
    source = f"""func.func @f(%x: tensor<5x900xf32>) -> tensor<5x1xi32> {{
      %lowest = arith.constant dense<0xFF800000> : tensor<5x1xf32>
      %first = arith.constant dense<0> : tensor<5x1xi32>
      %y:2 = linalg.generic {{indexing_maps = [{ROWS}, {kept}, {kept}],
                              iterator_types = ["parallel", "reduction"]}}
          ins(%x : tensor<5x900xf32>) outs(%lowest, %first : tensor<5x1xf32>, tensor<5x1xi32>) {{
      ^bb0(%value: f32, %best: f32, %at: i32):
        %k = linalg.index 1 : index
        %here = arith.index_cast %k : index to i32
        %wins = arith.cmpf ogt, %value, %best : f32
        %0 = arith.select %wins, %value, %best : f32
        %1 = arith.select %wins, %here, %at : i32
        linalg.yield %0, %1 : f32, i32
      }} -> (tensor<5x1xf32>, tensor<5x1xi32>)
      return %y#1 : tensor<5x1xi32>
    }}"""
    x = rng.standard_normal((5, 900)).astype(np.float32)
    check(source, device, [x], x.argmax(-1, keepdims=True))


def test_a_sum_of_dequantized_rows_is_no_missed_product():
    source = """
    func.func @f(%w: tensor<4x64xf4E2M1FN>, %s: tensor<4x2xf8E8M0FNU>) -> tensor<4xf32> {
      %x = fp4.dequantize %w, %s : tensor<4x64xf4E2M1FN>, tensor<4x2xf8E8M0FNU> to tensor<4x64xf32>
      %squares = arith.mulf %x, %x : tensor<4x64xf32>
      %zeros = arith.constant dense<0.0> : tensor<4xf32>
      %y = linalg.reduce { arith.maximumf } ins(%squares : tensor<4x64xf32>)
          outs(%zeros : tensor<4xf32>) dimensions = [1]
      return %y : tensor<4xf32>
    }"""
    assert "check passed" in run("fp4-run", "--check", stdin=source)
