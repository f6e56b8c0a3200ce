//===- FP4FormatOps.td - Quantization and storage ----------*- tablegen -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef FP4_DIALECT_IR_FP4FORMATOPS_TD
#define FP4_DIALECT_IR_FP4FORMATOPS_TD

include "fp4/Dialect/IR/FP4Attrs.td"
include "mlir/Interfaces/InferTypeOpInterface.td"
include "mlir/Interfaces/SideEffectInterfaces.td"
include "mlir/Interfaces/ViewLikeInterface.td"

class FP4_FormatOp<string mnemonic, list<Trait> traits = []>
    : FP4_Op<mnemonic, traits # [
        Pure,
        DeclareOpInterfaceMethods<ReifyRankedShapedTypeOpInterface,
                                  ["reifyResultShapes"]>]> {
  let hasVerifier = 1;
}

def FP4_QuantizeOp : FP4_FormatOp<"quantize"> {
  let summary = "Rounds floats to FP4, with a scale for each block";
  let description = [{
    Blocks run along the last dimension, and the type of the scales names the
    format. Elements are divided by their scale and rounded to nearest even,
    saturating at 6. A block that holds NaN or an infinity gets a NaN scale and
    zero codes.

    An MXFP4 scale is `2^(floor(log2(max)) - 2)`, at least 2^-127, where `max` is
    the block's largest magnitude. `rule(even)` doubles it when the significand
    of `max` is 1.75 or more, and `rule(rceil)` when it is above 1.5.

    An NVFP4 scale is `max / (6 * g)`, clamped between 2^-9 and 448 and rounded
    to nearest even, or 1 for a block of zeros. `g` is `global_scale`, or 1, and
    elements are divided by `scale * g`. This is ModelOpt's recipe.

    ```mlir
    %codes, %scales = fp4.quantize %x rule(even)
        : tensor<4x64xbf16> to tensor<4x64xf4E2M1FN>, tensor<4x2xf8E8M0FNU>
    ```
  }];
  let arguments = (ins
    AnyRankedTensor:$input,
    Optional<F32>:$global_scale,
    OptionalAttr<FP4_ScaleRuleAttr>:$rule
  );
  let results = (outs AnyRankedTensor:$codes, AnyRankedTensor:$scales);
  let assemblyFormat = [{
    $input (`rule` `(` custom<Keyword>($rule)^ `)`)? (`global_scale` `(` $global_scale^ `)`)?
    attr-dict `:` type($input) `to` type($codes) `,` type($scales)
  }];
  let extraClassDeclaration = [{
    int64_t getBlockSize();
  }];
}

def FP4_DequantizeOp : FP4_FormatOp<"dequantize"> {
  let summary = "Multiplies FP4 elements by the scales of their blocks";
  let description = [{
    The product is formed in f32, and then rounded if the result is f16 or bf16.

    ```mlir
    %x = fp4.dequantize %codes, %scales
        : tensor<4x64xf4E2M1FN>, tensor<4x4xf8E4M3FN> to tensor<4x64xf32>
    ```
  }];
  let arguments = (ins AnyRankedTensor:$codes, AnyRankedTensor:$scales);
  let results = (outs AnyRankedTensor:$result);
  let assemblyFormat = [{
    $codes `,` $scales attr-dict `:` type($codes) `,` type($scales)
    `to` type($result)
  }];
  let extraClassDeclaration = [{
    int64_t getBlockSize();
  }];
}

def FP4_UnswizzleOp : FP4_FormatOp<"unswizzle"> {
  let summary = "Views storage in a kernel's layout as a plain matrix";
  let description = [{
    The result is `R x C`, a stack `L x R x C`, or one row `C`. The storage is
    flat, with a leading `L` for a stack, and has the padded size. `sizes` are
    the result's dynamic extents. A product reads the storage in place, and
    never its padding.

    Each layout splits the row `r` and the column `c` into digits, listed here
    from the slowest to the fastest. For codes, a column is a byte.

    | Layout | Digits | Rows, columns padded to |
    |---|---|---|
    | `blocked_128x4` (cuBLAS, CUTLASS) | `r/128, c/4, r%32, r/32%4, c%4` | 128, 4 |
    | `aiter_scales` | `r/32, c/8, c%4, r%16, c/4%2, r/16%2` | 256, 8 |
    | `aiter_codes` | `r/16, c/16, r%16, c%16` | none; M % 16 = K % 64 = 0 |

    ```mlir
    %scales = fp4.unswizzle %storage layout(blocked_128x4)
        : tensor<1024xf8E4M3FN> to tensor<100x6xf8E4M3FN>
    ```
  }];
  let arguments = (ins
    FP4_Shaped:$storage,
    Variadic<Index>:$sizes,
    FP4_LayoutAttr:$layout
  );
  let results = (outs FP4_Shaped:$result);
  let assemblyFormat = [{
    $storage (`[` $sizes^ `]`)? `layout` `(` custom<Keyword>($layout) `)` attr-dict
    `:` type($storage) `to` type($result)
  }];
  let extraClassDeclaration = [{
    SmallVector<OpFoldResult> getMixedSizes();
  }];
}

def FP4_SwizzleOp : FP4_FormatOp<"swizzle"> {
  let summary = "Copies a plain matrix into a kernel's layout";
  let description = [{
    The inverse of `fp4.unswizzle`. Padding is written as zero bytes.

    ```mlir
    %storage = fp4.swizzle %scales layout(blocked_128x4)
        : tensor<100x6xf8E4M3FN> to tensor<1024xf8E4M3FN>
    ```
  }];
  let arguments = (ins AnyRankedTensor:$source, FP4_LayoutAttr:$layout);
  let results = (outs AnyRankedTensor:$result);
  let assemblyFormat = [{
    $source `layout` `(` custom<Keyword>($layout) `)` attr-dict `:` type($source) `to` type($result)
  }];
}

def FP4_FromBytesOp : FP4_FormatOp<"from_bytes", [ViewLikeOpInterface]> {
  let summary = "Views bytes as pairs of FP4 elements";
  let description = [{
    Element `2i` is the low nibble of byte `i` of the last dimension. Nothing is
    copied. Upstream stores `f4E2M1FN` a byte an element, so a host that
    bufferizes for itself keeps its weights as bytes and hands them over with
    this op.

    ```mlir
    %a = fp4.from_bytes %bytes : tensor<64x128xi8> to tensor<64x256xf4E2M1FN>
    ```
  }];
  let arguments = (ins FP4_Shaped:$bytes);
  let results = (outs FP4_Shaped:$result);
  let assemblyFormat = "$bytes attr-dict `:` type($bytes) `to` type($result)";
  let extraClassDeclaration = [{
    Value getViewSource() { return getBytes(); }
  }];
}

def FP4_ToBytesOp : FP4_FormatOp<"to_bytes"> {
  let summary = "Views pairs of FP4 elements as bytes";
  let description = [{
    The inverse of `fp4.from_bytes`, on tensors.

    ```mlir
    %bytes = fp4.to_bytes %a : tensor<64x256xf4E2M1FN> to tensor<64x128xi8>
    ```
  }];
  let arguments = (ins AnyRankedTensor:$codes);
  let results = (outs AnyRankedTensor:$result);
  let assemblyFormat = "$codes attr-dict `:` type($codes) `to` type($result)";
}

#endif // FP4_DIALECT_IR_FP4FORMATOPS_TD
