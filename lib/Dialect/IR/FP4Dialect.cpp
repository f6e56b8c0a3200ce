//===- FP4Dialect.cpp - The fp4 dialect -----------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Ownership.h"
#include "fp4/Dialect/IR/FP4.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Bufferization/IR/BufferizableOpInterface.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/DialectImplementation.h"
#include "mlir/Transforms/InliningUtils.h"
#include "llvm/ADT/StringSwitch.h"

using namespace mlir;
using namespace mlir::fp4;

#include "fp4/Dialect/IR/FP4Dialect.cpp.inc"

/// An enum attribute as its bare keyword.
template <typename AttrT>
static ParseResult parseKeyword(OpAsmParser &parser, AttrT &attribute) {
  auto value = FieldParser<decltype(attribute.getValue())>::parse(parser);
  if (succeeded(value))
    attribute = AttrT::get(parser.getContext(), *value);
  return success(succeeded(value));
}

template <typename AttrT>
static void printKeyword(OpAsmPrinter &printer, Operation *, AttrT attribute) {
  printer << stringifyEnum(attribute.getValue());
}

#define GET_OP_CLASSES
#include "fp4/Dialect/IR/FP4Ops.cpp.inc"

namespace {
struct FP4InlinerInterface : DialectInlinerInterface {
  using DialectInlinerInterface::DialectInlinerInterface;

  bool isLegalToInline(Operation *, Region *, bool, IRMapping &) const final {
    return true;
  }
};
} // namespace

void FP4Dialect::initialize() {
  addOperations<
#define GET_OP_LIST
#include "fp4/Dialect/IR/FP4Ops.cpp.inc"
      >();
  registerAttributes();
  registerBytecodeInterface();
  addInterfaces<FP4InlinerInterface>();
  declarePromisedInterfaces<
      bufferization::BufferizableOpInterface, ScaledMatvecOp, FromBytesOp,
      UnswizzleOp, StoreBlocksOp, PrepareVectorsOp, ViewImageOp, KernelOp,
      YieldOp, GroupExpertsOp, ViewGroupedOp, UngroupOp>();
}

LogicalResult FP4Dialect::verifyOperationAttribute(Operation *op,
                                                   NamedAttribute attribute) {
  Attribute value = attribute.getValue();
  std::optional<bool> hasItsType =
      llvm::StringSwitch<std::optional<bool>>(attribute.getName())
          .Cases({TargetAttrHelper::getNameStr(), AbiAttrHelper::getNameStr()},
                 isa<StringAttr>(value))
          .Cases(
              {OwnedAttrHelper::getNameStr(), CalledAttrHelper::getNameStr()},
              isa<UnitAttr>(value))
          .Case(SignaturesAttrHelper::getNameStr(), isa<DictionaryAttr>(value))
          .Case(LaunchAttrHelper::getNameStr(), isa<LaunchAttr>(value))
          .Default(std::nullopt);
  if (!hasItsType)
    return op->emitOpError(
               "expected an attribute that the fp4 dialect defines, "
               "found ")
           << attribute.getName();
  if (!*hasItsType)
    return op->emitOpError("expected ")
           << attribute.getName() << " as the passes write it, found " << value;
  return success();
}

LogicalResult FP4Dialect::verifyRegionArgAttribute(Operation *op, unsigned,
                                                   unsigned,
                                                   NamedAttribute attribute) {
  if (attribute.getName() == resultAttrName &&
      isa<UnitAttr>(attribute.getValue()))
    return success();
  return op->emitOpError("expected the unit attribute \"")
         << resultAttrName << "\" on an argument, found " << attribute.getName()
         << " = " << attribute.getValue();
}

int64_t fp4::getBlockSize(Type scaleType) {
  if (isa<Float8E4M3FNType>(scaleType))
    return 16;
  return isa<Float8E8M0FNUType>(scaleType) ? 32 : 0;
}

bool fp4::isFP4(Type type) {
  return isa<Float4E2M1FNType>(getElementTypeOrSelf(type));
}

bool fp4::isOwned(Operation *op) {
  return op->hasAttr(FP4Dialect::OwnedAttrHelper::getNameStr()) ||
         op->walk([](Operation *inner) {
             return WalkResult(
                 failure(isa_and_nonnull<FP4Dialect>(inner->getDialect())));
           }).wasInterrupted();
}

void fp4::markOwned(Operation *op) {
  op->setAttr(FP4Dialect::OwnedAttrHelper::getNameStr(),
              UnitAttr::get(op->getContext()));
}
