//===- FP4Dialect.td - The fp4 dialect ---------------------*- tablegen -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef FP4_DIALECT_IR_FP4DIALECT_TD
#define FP4_DIALECT_IR_FP4DIALECT_TD

include "mlir/IR/OpBase.td"

def FP4_Dialect : Dialect {
  let name = "fp4";
  let cppNamespace = "::mlir::fp4";
  let summary = "Block-scaled 4-bit matrix-vector products";
  let description = [{
    The dialect has one product, `fp4.scaled_matvec`, and the ops that carry it
    down to hardware. An op exists only where a pass uses information that no
    upstream op keeps.

    The product and the ops that quantize and lay out its operands are the
    public interface. The others, in `internal-ops.md`, appear between the
    passes of `--fp4-pipeline`, and may change in any release.
  }];
  let dependentDialects = [
    "::mlir::affine::AffineDialect",
    "::mlir::arith::ArithDialect",
    "::mlir::linalg::LinalgDialect",
    "::mlir::memref::MemRefDialect",
    "::mlir::tensor::TensorDialect"
  ];
  let discardableAttrs = (ins
    // On a module: the chip that its kernels are scheduled for.
    "::mlir::StringAttr":$target,
    // On a module: the type that each public function had on tensors.
    "::mlir::DictionaryAttr":$signatures,
    // On a module: the JSON that `--fp4-describe-launches` writes.
    "::mlir::StringAttr":$abi,
    // On a function, a gpu.module or a global: it is not the host's.
    "::mlir::UnitAttr":$owned,
    // On a function: the host's code calls it, so it is no entry.
    "::mlir::UnitAttr":$called,
    // On an outlined kernel and on its launch: a `#fp4.launch`.
    "::mlir::Attribute":$launch
  );
  let useDefaultAttributePrinterParser = 1;
  let hasCanonicalizer = 1;
  let hasOperationAttrVerify = 1;
  let hasRegionArgAttrVerify = 1;
  let extraClassDeclaration = [{
    /// Marks a function argument as the buffer of a result.
    static constexpr ::llvm::StringLiteral resultAttrName = "fp4.result";
    /// Labels the ops' canonicalizations, which the pipeline does without.
    static constexpr ::llvm::StringLiteral refinementLabel = "fp4-refine";

  private:
    void registerAttributes();
    void registerBytecodeInterface();

  public:
  }];
}

// Element types are left to the verifiers, which say what they found.
def FP4_Shaped : AnyTypeOf<[AnyRankedTensor, AnyMemRef],
                           "ranked tensor or memref", "::mlir::ShapedType">;

class FP4_Op<string mnemonic, list<Trait> traits = []>
    : Op<FP4_Dialect, mnemonic, traits>;

#endif // FP4_DIALECT_IR_FP4DIALECT_TD
