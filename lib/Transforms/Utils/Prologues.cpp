//===- Prologues.cpp - What computes the vectors of a product -------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Prologues.h"

#include "Elements.h"
#include "fp4/Dialect/IR/FP4.h"

using namespace mlir;
using namespace mlir::fp4;

bool fp4::isPrologue(Operation *op) {
  auto generic = dyn_cast_or_null<linalg::GenericOp>(op);
  return generic && generic->getNumOperands() == 1 &&
         generic.getNumLoops() != 0 && generic.getNumReductionLoops() == 0 &&
         generic.getIndexingMapsArray().front().isIdentity() &&
         !generic.payloadUsesValueFromOperand(generic.getDpsInitOperand(0)) &&
         // A plain reduction is too slow to repeat in each workgroup.
         generic.getOps<scf::ForOp>().empty();
}

SmallVector<scf::ParallelOp> fp4::getReductions(linalg::GenericOp prologue) {
  return llvm::to_vector(prologue.getOps<scf::ParallelOp>());
}

static bool isOnlyMultiplied(Value vectors) {
  return llvm::all_of(vectors.getUses(), [&](OpOperand &use) {
    Operation *user = use.getOwner();
    if (auto product = dyn_cast<ScaledMatvecOp>(user))
      return &use == &product.getVectorMutable();
    return isa<QuantizeOp, tensor::DimOp>(user) ||
           (user->getNumResults() == 1 &&
            skipRepeats(user->getResult(0)) == vectors &&
            isOnlyMultiplied(user->getResult(0)));
  });
}

linalg::GenericOp fp4::findPrologue(Value vectors) {
  auto quantize = vectors.getDefiningOp<QuantizeOp>();
  vectors = quantize ? Value(quantize.getInput()) : skipRepeats(vectors);
  return isPrologue(vectors.getDefiningOp()) && isOnlyMultiplied(vectors)
             ? vectors.getDefiningOp<linalg::GenericOp>()
             : nullptr;
}
