//===- HalfBits.cpp - 16-bit floats that only move ------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "HalfBits.h"

#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/InstIterator.h"

using namespace llvm;

static bool holdsHalves(const Value *value) {
  return value->getType()->getScalarType()->is16bitFPTy();
}

static Type *getBitsType(Value *value) {
  return value->getType()->getWithNewType(
      Type::getInt16Ty(value->getContext()));
}

static bool onlyMoves(Value *value) {
  return isa<BitCastInst, ExtractElementInst, FreezeInst, InsertElementInst,
             LoadInst, PHINode, SelectInst, ShuffleVectorInst, StoreInst>(
      value);
}

void mlir::fp4::moveHalvesAsIntegers(Function &function) {
  if (function.isDeclaration())
    return;
  SmallVector<std::pair<Use *, llvm::Type *>> uses;
  SmallVector<llvm::Value *> values(make_pointer_range(function.args()));
  for (Instruction &instruction : instructions(function)) {
    values.push_back(&instruction);
    for (Use &use : instruction.operands())
      if (holdsHalves(use))
        uses.emplace_back(&use, use->getType());
  }

  IRBuilder<> b(function.getContext());
  DenseMap<llvm::Value *, llvm::Value *> bits;
  for (llvm::Value *value : make_filter_range(values, holdsHalves)) {
    auto *instruction = dyn_cast<Instruction>(value);
    if (onlyMoves(value)) {
      instruction->dropPoisonGeneratingAnnotations();
      instruction->clearSubclassOptionalData();
      value->mutateType(getBitsType(value));
      bits[value] = value;
      continue;
    }
    b.SetInsertPoint(instruction ? std::next(instruction->getIterator())
                                 : function.getEntryBlock().begin());
    bits[value] = b.CreateBitCast(value, getBitsType(value));
  }

  for (auto [use, type] : uses) {
    b.SetInsertPoint(cast<Instruction>(use->getUser()));
    llvm::Value *value =
        isa<Constant>(use->get())
            ? b.CreateBitCast(use->get(), getBitsType(use->get()))
            : bits.lookup(use->get());
    use->set(onlyMoves(use->getUser()) ? value : b.CreateBitCast(value, type));
  }
}
