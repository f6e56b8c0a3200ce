//===- JoinLaunches.cpp - One grid for several kernels --------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "JoinLaunches.h"

#include "Support/BitBuilder.h"
#include "Transforms/Utils/SharedMemory.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;
using namespace mlir::fp4;

gpu::LaunchOp fp4::joinLaunches(ArrayRef<gpu::LaunchOp> launches) {
  gpu::LaunchOp last = launches.back();
  if (launches.size() == 1)
    return last;

  BitBuilder b(last.getLoc(), OpBuilder(last));
  SmallVector<Value> firsts = {b.integer(b.getIndexType(), 0)};
  int64_t bytes = 0;
  for (gpu::LaunchOp launch : launches) {
    firsts.push_back(
        b.createOrFold<arith::AddIOp>(firsts.back(), launch.getGridSizeX()));
    bytes = std::max(
        bytes, llvm::sum_of(llvm::map_range(launch.getWorkgroupAttributions(),
                                            getSharedBytes)));
  }
  Value one = b.integer(b.getIndexType(), 1);
  auto joined = gpu::LaunchOp::create(b, firsts.back(), one, one,
                                      last.getBlockSizeX(), one, one);
  Value memory;
  if (bytes != 0)
    memory = joined.addWorkgroupAttribution(
        MemRefType::get(bytes, b.getI8Type(), AffineMap(),
                        gpu::AddressSpaceAttr::get(
                            b.getContext(), gpu::AddressSpace::Workgroup)),
        b.getLoc());

  b.setInsertionPointToEnd(&joined.getBody().front());
  Operation *end = gpu::TerminatorOp::create(b);
  // A constant from outside would become an argument of the kernel.
  auto bringIn = [&](Value count) {
    return getValueOrCreateConstantIndexOp(b, b.getLoc(),
                                           getAsOpFoldResult(count));
  };
  for (auto [launch, first] :
       llvm::zip(SmallVector<gpu::LaunchOp>(launches), firsts)) {
    b.setInsertionPoint(end);
    Value workgroup =
        b.createOrFold<arith::SubIOp>(joined.getBlockIds().x, bringIn(first));
    Value isOwn = arith::CmpIOp::create(b, arith::CmpIPredicate::ult, workgroup,
                                        bringIn(launch.getGridSizeX()));
    b.setInsertionPoint(scf::IfOp::create(b, isOwn).thenYield());

    SmallVector<Value> arguments(joined.getBody().getArguments().take_front(
        gpu::LaunchOp::kNumConfigRegionAttributes));
    arguments.front() = workgroup;
    int64_t offset = 0;
    for (BlockArgument array : launch.getWorkgroupAttributions()) {
      arguments.push_back(memref::ViewOp::create(
          b, array.getType(), memory, b.integer(b.getIndexType(), offset),
          ValueRange()));
      offset += getSharedBytes(array);
    }
    for (BlockArgument array : launch.getPrivateAttributions())
      arguments.push_back(
          joined.addPrivateAttribution(array.getType(), b.getLoc()));

    IRRewriter rewriter(b);
    Block *body = &launch.getBody().front();
    rewriter.eraseOp(body->getTerminator());
    rewriter.inlineBlockBefore(body, b.getBlock(), b.getInsertionPoint(),
                               arguments);
    rewriter.eraseOp(launch);
  }
  return joined;
}
