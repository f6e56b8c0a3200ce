"""GPU MODE's amd-mxfp4-mm task."""

SHAPES = {
    (4, 2880, 512): (184, 2),
    (16, 2112, 7168): (1904, 2),
    (32, 4096, 512): (512, 2),
    (32, 2880, 512): (368, 2),
    (64, 7168, 2048): (1792, 8),
    (256, 3072, 1536): (3072, 6),
}
"""For each N, M and K, the wavefronts of a contest entry, and its waits for memory in series."""


def source(n: int, m: int, k: int) -> str:
    """bf16 vectors, quantized by the even rule, times a matrix in AITER's layouts."""
    padded = -(-m // 256) * 256 * -(-k // 256) * 8
    codes, scales = f"tensor<{m * k}xf4E2M1FN>", f"tensor<{padded}xf8E8M0FNU>"
    a, sa = f"tensor<{m}x{k}xf4E2M1FN>", f"tensor<{m}x{k // 32}xf8E8M0FNU>"
    q, sq = f"tensor<{n}x{k}xf4E2M1FN>", f"tensor<{n}x{k // 32}xf8E8M0FNU>"
    x, sums, y = f"tensor<{n}x{k}xbf16>", f"tensor<{n}x{m}xf32>", f"tensor<{n}x{m}xbf16>"
    return f"""
    func.func @f(%codes: {codes}, %scales: {scales}, %x: {x}) -> {y} {{
      %a = fp4.unswizzle %codes layout(aiter_codes) : {codes} to {a}
      %sa = fp4.unswizzle %scales layout(aiter_scales) : {scales} to {sa}
      %q, %sq = fp4.quantize %x rule(even) : {x} to {q}, {sq}
      %zero = arith.constant dense<0.0> : {sums}
      %sums = fp4.scaled_matvec matrix(%a, %sa : {a}, {sa}) vector(%q, %sq : {q}, {sq})
          outs(%zero : {sums}) -> {sums}
      %y = arith.truncf %sums : {sums} to {y}
      return %y : {y}
    }}"""
