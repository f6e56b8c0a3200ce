//===- Common.cpp - What the conversions share ----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Common.h"

#include "Support/ElementBytes.h"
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
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"

using namespace mlir;
using namespace mlir::fp4;

/// Takes the constant term out of `index`, and returns it.
static int64_t takeConstant(OpBuilder &b, Value &index) {
  auto apply = index.getDefiningOp<affine::AffineApplyOp>();
  AffineMap map = apply ? apply.getAffineMap() : AffineMap();
  auto sum = map ? dyn_cast<AffineBinaryOpExpr>(map.getResult(0)) : nullptr;
  if (!sum || sum.getKind() != AffineExprKind::Add ||
      !isa<AffineConstantExpr>(sum.getRHS()))
    return 0;
  index = affine::AffineApplyOp::create(
      b, apply.getLoc(),
      AffineMap::get(map.getNumDims(), map.getNumSymbols(), sum.getLHS()),
      apply.getOperands());
  return cast<AffineConstantExpr>(sum.getRHS()).getValue();
}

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
  // Constant offsets are added last, so that they become the load's immediate.
  // LLVM would fold them into the indices, and compute each row's address anew.
  MemRefType type = buffer.getType();
  SmallVector<Value> rest(indices);
  int64_t bytes = 0;
  for (auto [index, stride] :
       llvm::zip_equal(rest, type.getStridesAndOffset().first))
    if (ShapedType::isStatic(stride))
      bytes += takeConstant(b, index) * stride * getElementBytes(type);
  Value descriptor = convert(buffer);
  Value address = LLVM::getStridedElementPtr(
      b, loc, converter, type, descriptor, llvm::map_to_vector(rest, convert));
  if (bytes == 0)
    return address;
  Value offset = LLVM::ConstantOp::create(b, loc, b.getI64IntegerAttr(bytes));
  return LLVM::GEPOp::create(b, loc, address.getType(), b.getI8Type(), address,
                             offset);
}

LaunchAttr fp4::getLaunchFacts(Operation *op) {
  auto facts =
      op->getAttrOfType<LaunchAttr>(FP4Dialect::LaunchAttrHelper::getNameStr());
  return facts ? facts
               : LaunchAttr::get(op->getContext(), /*resident=*/0,
                                 /*overlapped=*/false);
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
