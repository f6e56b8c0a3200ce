//===- InlinePTX.cpp - Instructions that NVVM has no op for ---------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "InlinePTX.h"

using namespace mlir;
using namespace mlir::fp4;

SmallVector<Value> fp4::inlinePTX(BitBuilder &b, const Twine &text,
                                  const Twine &constraints, ValueRange operands,
                                  TypeRange types, bool hasEffects) {
  Type resultType = types.empty() ? Type()
                    : types.size() == 1
                        ? types.front()
                        : LLVM::LLVMStructType::getLiteral(
                              b.getContext(), llvm::to_vector(types));
  Value result =
      LLVM::InlineAsmOp::create(
          b, resultType, operands, text.str(), constraints.str(), hasEffects,
          /*is_align_stack=*/false, LLVM::TailCallKind::None,
          /*asm_dialect=*/nullptr, /*operand_attrs=*/nullptr)
          .getRes();
  if (types.size() == 1)
    return {result};
  return llvm::map_to_vector(
      llvm::seq<int64_t>(types.size()), [&](int64_t index) -> Value {
        return LLVM::ExtractValueOp::create(b, result, index);
      });
}
