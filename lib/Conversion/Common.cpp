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
#include "mlir/Conversion/LLVMCommon/ConversionTarget.h"
#include "mlir/Conversion/LLVMCommon/Pattern.h"
#include "mlir/Conversion/MathToLLVM/MathToLLVM.h"
#include "mlir/Conversion/MemRefToLLVM/MemRefToLLVM.h"
#include "mlir/Conversion/UBToLLVM/UBToLLVM.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"

using namespace mlir;
using namespace mlir::fp4;

Value fp4::getLoadAddress(OpBuilder &b, LoadOp op) {
  LLVMTypeConverter converter(op.getContext());
  auto convert = [&](Value value) {
    return UnrealizedConversionCastOp::create(
               b, op.getLoc(), converter.convertType(value.getType()), value)
        .getResult(0);
  };
  Value descriptor = convert(op.getBuffer());
  return LLVM::getStridedElementPtr(
      b, op.getLoc(), converter, op.getBuffer().getType(), descriptor,
      llvm::map_to_vector(op.getIndices(), convert));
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
  target.addLegalDialect("nvvm");
  return applyFullConversion(ops, target, std::move(patterns));
}
