"""Exports an NVFP4 MLP block from JAX, compiles it with fp4, and compares the two.

Needs `jax` and `iree-base-compiler`, whose `iree-opt` turns StableHLO into `linalg`.
"""

import subprocess
from collections.abc import Callable
from typing import Any

import fp4
import jax
import jax.numpy as jnp
import numpy as np
from iree.compiler.tools.binaries import find_tool

HIDDEN, INTERMEDIATE = 256, 512
Weight = tuple[jax.Array, jax.Array, jax.Array]
"""Codes, a scale for each 16 of them, and a global scale."""


def export(function: Callable[..., Any], *arguments: Any) -> str:
    """The function as `linalg` on tensors. It is called `main`, and takes the flat arguments."""
    stablehlo = jax.jit(function).lower(*arguments).as_text()
    command = [find_tool("iree-opt"), "--iree-stablehlo-input-transformation-pipeline"]
    return subprocess.check_output(command, input=stablehlo, text=True)


def to_numpy(array: jax.Array) -> np.ndarray:
    """JAX stores FP4 a byte an element, and fp4 takes two in a byte."""
    if array.dtype != jnp.float4_e2m1fn:
        return np.asarray(array)
    codes = np.asarray(array).view(np.uint8)
    return codes[..., 0::2] | codes[..., 1::2] << 4


def linear(x: jax.Array, weight: Weight) -> jax.Array:
    codes, scales, global_scale = weight
    blocks = codes.astype(jnp.float32).reshape(*scales.shape, 16)
    matrix = blocks * (scales.astype(jnp.float32) * global_scale)[..., None]
    return x @ matrix.reshape(codes.shape).T


def block(x: jax.Array, gamma: jax.Array, gate: Weight, up: Weight, down: Weight) -> jax.Array:
    h = x * jax.lax.rsqrt(jnp.mean(x * x, axis=-1, keepdims=True) + 1e-6) * gamma
    return x + linear(jax.nn.silu(linear(h, gate)) * linear(h, up), down)


def main() -> None:
    rng = np.random.default_rng(0)

    def draw(rows: int, columns: int) -> Weight:
        return (
            jnp.asarray(rng.normal(0, 2, (rows, columns)), jnp.float4_e2m1fn),
            jnp.asarray(rng.uniform(0.5, 2, (rows, columns // 16)), jnp.float8_e4m3fn),
            jnp.float32(0.02),
        )

    arguments = (
        jnp.asarray(rng.normal(size=(2, 3, HIDDEN)), jnp.float32),
        jnp.asarray(rng.uniform(0.5, 2, HIDDEN), jnp.float32),
        draw(INTERMEDIATE, HIDDEN),
        draw(INTERMEDIATE, HIDDEN),
        draw(HIDDEN, INTERMEDIATE),
    )
    compiled = fp4.compile(export(block, *arguments))
    found = compiled.main(*map(to_numpy, jax.tree.leaves(arguments)))
    np.testing.assert_allclose(found, block(*arguments), rtol=1e-4, atol=1e-4)
    print(f"{found.size} values match JAX")


if __name__ == "__main__":
    main()
