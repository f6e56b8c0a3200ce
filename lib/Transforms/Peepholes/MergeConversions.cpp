//===- MergeConversions.cpp - Four conversions of FP4 as one --------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Passes.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/IR/ImplicitLocOpBuilder.h"
#include "mlir/IR/Matchers.h"

namespace mlir::fp4 {
#define GEN_PASS_DEF_MERGECONVERSIONSPASS
#include "Transforms/Peepholes/Passes.h.inc"
} // namespace mlir::fp4

using namespace mlir;
using namespace mlir::fp4;

/// The word that `byte` is cut from and its number there, or null.
static std::pair<Value, uint64_t> findWord(Value byte) {
  auto cut = byte.getDefiningOp<LLVM::TruncOp>();
  if (!cut || !cut.getArg().getType().isInteger(32))
    return {};
  auto shift = cut.getArg().getDefiningOp<LLVM::LShrOp>();
  if (APInt bits; shift && matchPattern(shift.getRhs(), m_ConstantInt(&bits)) &&
                  bits.ult(32) && bits.urem(8) == 0)
    return {shift.getLhs(), bits.getZExtValue() / 8};
  return {cut.getArg(), 0};
}

/// A struct of the four pairs of f16, each as an `i32`.
static Value convertWord(ImplicitLocOpBuilder &b, Value word) {
  return LLVM::InlineAsmOp::create(
             b,
             LLVM::LLVMStructType::getLiteral(
                 b.getContext(), SmallVector<Type>(4, b.getI32Type())),
             word,
             "{ .reg .b8 b0, b1, b2, b3; mov.b32 {b0, b1, b2, b3}, $4; "
             "cvt.rn.f16x2.e2m1x2 $0, b0; cvt.rn.f16x2.e2m1x2 $1, b1; "
             "cvt.rn.f16x2.e2m1x2 $2, b2; cvt.rn.f16x2.e2m1x2 $3, b3; }",
             "=r,=r,=r,=r,r", /*has_side_effects=*/false,
             /*is_align_stack=*/false, LLVM::TailCallKind::None,
             /*asm_dialect=*/nullptr, /*operand_attrs=*/nullptr)
      .getRes();
}

static void merge(Block *block) {
  DenseMap<Value, Value> converted;
  for (auto op : llvm::to_vector(block->getOps<NVVM::ConvertF4x2ToF16x2Op>())) {
    auto [word, byte] = findWord(op.getSrc());
    if (!word || op.getRelu())
      continue;
    ImplicitLocOpBuilder b(op.getLoc(), op);
    Value &pairs = converted[word];
    if (!pairs)
      pairs = convertWord(b, word);
    Value pair =
        LLVM::ExtractValueOp::create(b, pairs, static_cast<int64_t>(byte));
    op.replaceAllUsesWith(
        LLVM::BitcastOp::create(b, op.getType(), pair).getResult());
    op.erase();
  }
}

namespace {
struct MergeConversionsPass
    : fp4::impl::MergeConversionsPassBase<MergeConversionsPass> {
  void runOnOperation() override { getOperation()->walk(merge); }
};
} // namespace
