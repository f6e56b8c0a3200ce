//===- Common.cpp - What the conversions share ----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Common.h"

#include "mlir/Conversion/AffineToStandard/AffineToStandard.h"
#include "mlir/Conversion/ArithToLLVM/ArithToLLVM.h"
#include "mlir/Conversion/ControlFlowToLLVM/ControlFlowToLLVM.h"
#include "mlir/Conversion/FuncToLLVM/ConvertFuncToLLVM.h"
#include "mlir/Conversion/GPUCommon/GPUCommonPass.h"
#include "mlir/Conversion/LLVMCommon/ConversionTarget.h"
#include "mlir/Conversion/LLVMCommon/Pattern.h"
#include "mlir/Conversion/MathToLLVM/MathToLLVM.h"
#include "mlir/Conversion/MemRefToLLVM/MemRefToLLVM.h"
#include "mlir/Conversion/UBToLLVM/UBToLLVM.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"

using namespace mlir;
using namespace mlir::fp4;

Value fp4::getAddress(OpBuilder &b, Location loc, TypedValue<MemRefType> buffer,
                      ValueRange indices) {
  LLVMTypeConverter converter(b.getContext());
  // Both vendors number shared memory 3, and kernels on the CPU have none.
  populateGpuMemorySpaceAttributeConversions(converter, [&](gpu::AddressSpace) {
    const Chip *chip = findChipOf(buffer.getParentRegion()->getParentOp());
    return chip && !chip->isHost() ? 3U : 0U;
  });
  auto convert = [&](Value value) {
    return UnrealizedConversionCastOp::create(
               b, loc, converter.convertType(value.getType()), value)
        .getResult(0);
  };
  Value descriptor = convert(buffer);
  return LLVM::getStridedElementPtr(b, loc, converter, buffer.getType(),
                                    descriptor,
                                    llvm::map_to_vector(indices, convert));
}

Value fp4::divideByScale(BitBuilder &b, EncodeOp op) {
  Value values = b.toF32(op.getValues());
  if (!op.getScale())
    return values;
  // The inverse of code c has the code 254 - c.
  Value code = b.bitcast(op.getScale(), b.getI8Type());
  Value inverse =
      b.bitcast(arith::SubIOp::create(b, b.integer(code.getType(), 254), code),
                op.getScale().getType());
  return arith::MulFOp::create(
      b, values,
      vector::BroadcastOp::create(b, values.getType(), b.toF32(inverse)));
}

const Chip *fp4::requireBackend(Operation *module, Backend backend,
                                StringRef vendor) {
  const Chip *chip = findChipOf(module);
  if (!chip || chip->backend == backend)
    return chip;
  emitError(module->getLoc(), "expected an ")
      << vendor << " target, found " << chip->name;
  return nullptr;
}

LogicalResult fp4::applyLowering(Operation *root,
                                 RewritePatternSet &&patterns) {
  GreedyRewriteConfig config;
  config.setRegionSimplificationLevel(GreedySimplifyRegionLevel::Disabled)
      .setUseTopDownTraversal();
  return applyPatternsGreedily(root, std::move(patterns), config);
}

LogicalResult fp4::convertToLLVM(ArrayRef<Operation *> ops,
                                 LLVMTypeConverter &converter,
                                 RewritePatternSet &&patterns) {
  populateAffineToStdConversionPatterns(patterns);
  arith::populateArithToLLVMConversionPatterns(converter, patterns);
  cf::populateControlFlowToLLVMConversionPatterns(converter, patterns);
  populateFinalizeMemRefToLLVMConversionPatterns(converter, patterns);
  populateFuncToLLVMConversionPatterns(converter, patterns);
  populateMathToLLVMConversionPatterns(converter, patterns);
  ub::populateUBToLLVMConversionPatterns(converter, patterns);
  LLVMConversionTarget target(converter.getContext());
  target.addLegalDialect("nvvm", "rocdl");
  return applyFullConversion(ops, target, std::move(patterns));
}

void fp4::reconcileCasts(Operation *root) {
  SmallVector<UnrealizedConversionCastOp> casts;
  root->walk([&](UnrealizedConversionCastOp op) { casts.push_back(op); });
  reconcileUnrealizedCasts(casts);
}
