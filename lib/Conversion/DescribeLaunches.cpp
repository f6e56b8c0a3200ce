//===- DescribeLaunches.cpp - The kernels' ABI, as JSON -------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// docs/kernel-abi.md defines the format. It is the launching code itself, with
// each value written as an expression of the call's buffers.
//
//===----------------------------------------------------------------------===//

#include "Common.h"
#include "Passes.h"
#include "Support/ElementBytes.h"
#include "Target/Chip.h"
#include "fp4/Dialect/IR/FP4.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/Matchers.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/JSON.h"

namespace mlir::fp4 {
#define GEN_PASS_DEF_DESCRIBELAUNCHESPASS
#include "Conversion/Passes.h.inc"
} // namespace mlir::fp4

using namespace mlir;
using namespace mlir::fp4;
namespace json = llvm::json;

static std::string toString(Type type) {
  return llvm::formatv("{0}", type).str();
}

/// JSON holds only UTF-8.
static std::string toText(StringRef bytes) {
  return json::isUTF8(bytes) ? bytes.str() : json::fixUTF8(bytes);
}

static bool isWide(Type type) { return type.isIndex() || type.isInteger(64); }

/// The format's name for an op on 64-bit integers or conditions, or nothing.
static StringRef getOperator(Operation *op) {
  Type type = op->getOperand(op->getNumOperands() - 1).getType();
  if (isa<arith::SelectOp>(op))
    return "select";
  if (!isWide(type) && !(type.isInteger(1) &&
                         isa<arith::AndIOp, arith::OrIOp, arith::XOrIOp>(op)))
    return {};
  if (auto compare = dyn_cast<arith::CmpIOp>(op))
    return arith::stringifyCmpIPredicate(compare.getPredicate());
  return isa<arith::AddIOp, arith::SubIOp, arith::MulIOp, arith::DivSIOp,
             arith::DivUIOp, arith::RemSIOp, arith::RemUIOp, arith::MinSIOp,
             arith::MinUIOp, arith::MaxSIOp, arith::MaxUIOp, arith::AndIOp,
             arith::OrIOp, arith::XOrIOp, arith::ShLIOp, arith::ShRSIOp,
             arith::ShRUIOp>(op)
             ? op->getName().stripDialect()
             : StringRef();
}

namespace {
class Describer {
public:
  Describer(func::FuncOp function, const Chip &chip)
      : function(function), chip(chip) {}

  json::Object run(FunctionType signature);

private:
  enum class Field : uint8_t { Address, Offset, Size, Stride };
  json::Value describe(OpFoldResult value);
  json::Value describe(Value buffer, Field field, int64_t dim = 0);
  json::Value describeOp(OpResult result);
  json::Value describeInteger(Operation *op);
  json::Value unknown(Value value);
  json::Object describeLaunch(gpu::LaunchFuncOp op);
  void describeBlock(Block &block, const json::Value &condition);

  func::FuncOp function;
  const Chip &chip;
  json::Array values, checks, workspaces, launches;
  DenseMap<Value, size_t> valueNumbers, workspaceNumbers;
  /// What the format cannot say, if anything.
  std::string obstacle;
};
} // namespace

json::Value Describer::unknown(Value value) {
  Operation *op = value.getDefiningOp();
  obstacle = llvm::formatv(
      "expected launches that integer arithmetic describes, found '{0}'",
      (op ? op : value.getParentRegion()->getParentOp())->getName());
  return 0;
}

json::Value Describer::describe(Value buffer, Field field, int64_t dim) {
  auto type = cast<MemRefType>(buffer.getType());
  if (!type.isStrided() || (field >= Field::Size && dim >= type.getRank()))
    return unknown(buffer);
  auto [strides, offset] = type.getStridesAndOffset();
  int64_t known = field == Field::Offset   ? offset
                  : field == Field::Size   ? type.getDimSize(dim)
                  : field == Field::Stride ? strides[dim]
                                           : ShapedType::kDynamic;
  if (ShapedType::isStatic(known))
    return known;
  if (auto argument = dyn_cast<BlockArgument>(buffer)) {
    if (field == Field::Address)
      return json::Array{"address", argument.getArgNumber()};
    return json::Array{field == Field::Size ? "size" : "stride",
                       argument.getArgNumber(), dim};
  }
  Operation *op = buffer.getDefiningOp();
  // A kernel holds its constants, so only their alignment is asked for.
  if (isa<memref::GetGlobalOp>(op))
    return 0;
  if (auto choice = dyn_cast<arith::SelectOp>(op))
    return json::Array{"select", describe(choice.getCondition()),
                       describe(choice.getTrueValue(), field, dim),
                       describe(choice.getFalseValue(), field, dim)};
  if (auto alloc = dyn_cast<memref::AllocOp>(op)) {
    if (field == Field::Address)
      return json::Array{"workspace", workspaceNumbers.lookup(buffer)};
    SmallVector<OpFoldResult> sizes = alloc.getMixedSizes();
    if (field == Field::Size)
      return describe(sizes[dim]);
    json::Value stride = 1;
    for (OpFoldResult size : llvm::drop_begin(sizes, dim + 1))
      stride = json::Array{"muli", std::move(stride), describe(size)};
    return stride;
  }
  if (auto view = dyn_cast<memref::ReinterpretCastOp>(op);
      view && field != Field::Address)
    return describe(field == Field::Offset ? view.getMixedOffsets()[0]
                    : field == Field::Size ? view.getMixedSizes()[dim]
                                           : view.getMixedStrides()[dim]);
  if (isa<memref::CastOp, memref::ReinterpretCastOp,
          memref::ExtractStridedMetadataOp>(op))
    return describe(op->getOperand(0), field, dim);
  return unknown(buffer);
}

/// A narrow integer is held as its bits, with zeros above them.
json::Value Describer::describeInteger(Operation *op) {
  Type from = op->getOperand(0).getType(), to = op->getResult(0).getType();
  if (isa<arith::IndexCastOp, arith::IndexCastUIOp, arith::ExtSIOp,
          arith::ExtUIOp, arith::TruncIOp>(op)) {
    json::Value value = describe(op->getOperand(0));
    if (isa<arith::IndexCastOp, arith::ExtSIOp>(op) && !isWide(from)) {
      int64_t shift = 64 - from.getIntOrFloatBitWidth();
      value = json::Array{"shrsi", json::Array{"shli", value, shift}, shift};
    }
    if (isWide(to))
      return value;
    return json::Array{"andi", value,
                       llvm::maxUIntN(to.getIntOrFloatBitWidth())};
  }
  StringRef name = getOperator(op);
  if (name.empty())
    return unknown(op->getResult(0));
  json::Array expression{name};
  for (Value operand : op->getOperands())
    expression.push_back(describe(operand));
  return expression;
}

json::Value Describer::describeOp(OpResult result) {
  Operation *op = result.getOwner();
  if (auto metadata = dyn_cast<memref::ExtractStridedMetadataOp>(op)) {
    int64_t rank = metadata.getSource().getType().getRank();
    int64_t dim = int64_t{result.getResultNumber()} - 2;
    return dim < 0 ? describe(metadata.getSource(), Field::Offset)
           : dim < rank
               ? describe(metadata.getSource(), Field::Size, dim)
               : describe(metadata.getSource(), Field::Stride, dim - rank);
  }
  if (auto size = dyn_cast<memref::DimOp>(op); size && size.getConstantIndex())
    return describe(size.getSource(), Field::Size, *size.getConstantIndex());
  if (isa<memref::ExtractAlignedPointerAsIndexOp>(op))
    return describe(op->getOperand(0), Field::Address);
  if (!isa_and_nonnull<arith::ArithDialect>(op->getDialect()) ||
      op->getNumOperands() == 0)
    return unknown(result);
  // Each is written once, since values are shared.
  values.push_back(describeInteger(op));
  valueNumbers[result] = values.size() - 1;
  return describe(OpFoldResult(result));
}

json::Value Describer::describe(OpFoldResult mixed) {
  auto value = dyn_cast<Value>(mixed);
  if (!value)
    return *getConstantIntValue(mixed);
  if (APInt constant; matchPattern(value, m_ConstantInt(&constant)))
    return static_cast<int64_t>(constant.getZExtValue());
  if (isa<MemRefType>(value.getType()))
    return describe(value, Field::Address);
  if (auto argument = dyn_cast<BlockArgument>(value))
    return json::Array{"scalar", argument.getArgNumber()};
  if (auto known = valueNumbers.find(value); known != valueNumbers.end())
    return json::Array{"value", known->second};
  return describeOp(cast<OpResult>(value));
}

json::Object Describer::describeLaunch(gpu::LaunchFuncOp op) {
  json::Array arguments;
  for (Value operand : op.getKernelOperands()) {
    Type type = operand.getType();
    arguments.push_back(
        json::Object{{"type", isa<MemRefType>(type) ? "ptr"
                              : type.isIndex()      ? "i64"
                                                    : toString(type)},
                     {"value", describe(operand)}});
  }
  Value shared = op.getDynamicSharedMemorySize();
  return json::Object{
      {"kernel", op.getKernelName().str()},
      {"grid", describe(op.getGridSizeX())},
      {"block", describe(op.getBlockSizeX())},
      {"dynamic_shared_bytes", shared ? describe(shared) : json::Value(0)},
      {"may_overlap",
       chip.has(Chip::OverlapLaunches) && getLaunchFacts(op).getOverlapped()},
      {"arguments", std::move(arguments)}};
}

void Describer::describeBlock(Block &block, const json::Value &condition) {
  auto addTo = [&](json::Array &list, json::Object item) {
    item["when"] = condition;
    list.push_back(std::move(item));
  };
  for (Operation &op : block) {
    if (auto choice = dyn_cast<scf::IfOp>(op)) {
      json::Value holds = describe(choice.getCondition());
      describeBlock(*choice.thenBlock(), json::Array{"andi", condition, holds});
      if (choice.elseBlock())
        describeBlock(*choice.elseBlock(),
                      json::Array{"select", holds, 0, condition});
    } else if (auto check = dyn_cast<CheckSizeOp>(op)) {
      addTo(checks, json::Object{{"what", toText(check.getWhat())},
                                 {"expected", describe(check.getExpected())},
                                 {"found", describe(check.getFound())}});
    } else if (auto alloc = dyn_cast<memref::AllocOp>(op)) {
      json::Value bytes = getElementBytes(alloc.getType());
      for (OpFoldResult size : alloc.getMixedSizes())
        bytes = json::Array{"muli", std::move(bytes), describe(size)};
      workspaceNumbers[alloc] = workspaces.size();
      addTo(workspaces, json::Object{{"bytes", std::move(bytes)}});
    } else if (auto launch = dyn_cast<gpu::LaunchFuncOp>(op)) {
      addTo(launches, describeLaunch(launch));
    } else if (op.getNumRegions() != 0) {
      obstacle = llvm::formatv("expected no loops, found '{0}'", op.getName());
    }
  }
}

json::Object Describer::run(FunctionType signature) {
  describeBlock(function.front(), 1);
  // A function with a copy for one vector states its results' sizes twice.
  DenseMap<std::pair<uint64_t, uint64_t>, Value> resultSizes;
  function.walk([&](ResultSizeOp op) {
    resultSizes[{op.getArgument(), op.getDim()}] = op.getSize();
  });
  json::Array buffers;
  for (auto [argument, stated] :
       llvm::zip(function.getArguments(),
                 llvm::concat<const Type>(signature.getInputs(),
                                          signature.getResults()))) {
    unsigned number = argument.getArgNumber();
    auto type = dyn_cast<MemRefType>(argument.getType());
    json::Array sizes;
    for (int64_t dim : llvm::seq(type ? type.getRank() : 0)) {
      Value size = resultSizes.lookup({number, dim});
      sizes.push_back(size ? describe(size)
                           : describe(argument, Field::Size, dim));
    }
    buffers.push_back(
        json::Object{{"role", number >= signature.getNumInputs() ? "result"
                              : type                             ? "tensor"
                                                                 : "scalar"},
                     {"type", toString(stated)},
                     {"element_bytes", getElementBytes(argument.getType())},
                     {"sizes", std::move(sizes)}});
  }
  if (!obstacle.empty())
    return json::Object{{"error", obstacle}};
  return json::Object{{"buffers", std::move(buffers)},
                      {"values", std::move(values)},
                      {"checks", std::move(checks)},
                      {"workspaces", std::move(workspaces)},
                      {"launches", std::move(launches)}};
}

namespace {
struct DescribeLaunchesPass
    : fp4::impl::DescribeLaunchesPassBase<DescribeLaunchesPass> {
  void runOnOperation() override {
    ModuleOp module = getOperation();
    auto signatures = module->getAttrOfType<DictionaryAttr>(
        FP4Dialect::SignaturesAttrHelper::getNameStr());
    if (!signatures)
      return;
    const Chip *chip = findChipOf(module);
    if (!chip)
      return signalPassFailure();
    json::Object functions;
    for (auto function : module.getOps<func::FuncOp>())
      if (auto type = signatures.getAs<TypeAttr>(function.getNameAttr());
          type && isa<FunctionType>(type.getValue()) &&
          !function.isExternal() && function.getNumResults() == 0)
        functions[toText(function.getName())] =
            Describer(function, *chip).run(cast<FunctionType>(type.getValue()));
    json::Value abi = json::Object{{"version", 1},
                                   {"target", chip->name},
                                   {"functions", std::move(functions)}};
    module->setAttr(
        FP4Dialect::AbiAttrHelper::getNameStr(),
        StringAttr::get(&getContext(), llvm::formatv("{0}\n", abi)));
  }
};
} // namespace
