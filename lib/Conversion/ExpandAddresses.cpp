//===- ExpandAddresses.cpp - Upstream's expansions, on our code alone -----===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Dialect/IR/Ownership.h"
#include "Passes.h"
#include "fp4/Dialect/IR/FP4.h"
#include "mlir/Conversion/AffineToStandard/AffineToStandard.h"
#include "mlir/Dialect/Arith/Transforms/Passes.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/MemRef/Transforms/Passes.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Transforms/Passes.h"

namespace mlir::fp4 {
#define GEN_PASS_DEF_EXPANDADDRESSESPASS
#include "Conversion/Passes.h.inc"
} // namespace mlir::fp4

using namespace mlir;
using namespace mlir::fp4;

static OpPassManager buildExpansions() {
  OpPassManager pm;
  pm.addPass(memref::createFoldMemRefAliasOpsPass());
  pm.addPass(memref::createExpandStridedMetadataPass());
  pm.addPass(createLowerAffinePass());
  pm.addPass(arith::createArithExpandOpsPass());
  pm.addPass(createCSEPass());
  return pm;
}

namespace {
struct ExpandAddressesPass
    : fp4::impl::ExpandAddressesPassBase<ExpandAddressesPass> {
  void getDependentDialects(DialectRegistry &registry) const override {
    buildExpansions().getDependentDialects(registry);
  }

  void runOnOperation() override {
    for (Operation &op : getOperation().getOps()) {
      if (!isa<func::FuncOp, gpu::GPUModuleOp>(op) || !isOwned(&op))
        continue;
      OpPassManager pm = buildExpansions();
      if (failed(runPipeline(pm, &op)))
        return signalPassFailure();
    }
  }
};
} // namespace
