//===- HostToLLVM.cpp - Launching code as runtime calls -------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// The calls are those of Runtime/ABI.h. After one fails the others do nothing,
// so the generated code needs no branches for errors.
//
//===----------------------------------------------------------------------===//

#include "Common.h"
#include "Dialect/IR/Ownership.h"
#include "Passes.h"
#include "Runtime/ABI.h"
#include "mlir/Conversion/LLVMCommon/MemRefBuilder.h"
#include "mlir/Conversion/SCFToControlFlow/SCFToControlFlow.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "llvm/ADT/TypeSwitch.h"

namespace mlir::fp4 {
#define GEN_PASS_DEF_CONVERTHOSTTOLLVMPASS
#include "Conversion/Passes.h.inc"
} // namespace mlir::fp4

using namespace mlir;
using namespace mlir::fp4;

std::string fp4::getEntrySymbol(StringRef name) {
  std::string symbol = "fp4_run_";
  for (char c : name)
    symbol += llvm::isAlnum(c) || c == '_'
                  ? std::string(1, c)
                  : "_" + llvm::toHex(StringRef(&c, 1));
  return symbol;
}

namespace {
class HostLowering {
public:
  HostLowering(ModuleOp module, LLVMTypeConverter &converter)
      : b(module.getLoc(), module.getContext()), symbols(module),
        converter(converter) {
    for (auto kernels : module.getOps<gpu::GPUModuleOp>())
      if (isOwned(kernels))
        for (auto kernel : kernels.getOps<FunctionOpInterface>())
          kernelNumbers.try_emplace(kernel.getNameAttr(), kernelNumbers.size());
  }

  /// Renames each function to its entry's symbol. All are renamed before the
  /// runtime's functions are declared, so a user's name cannot clash with
  /// those.
  LogicalResult rename(ArrayRef<func::FuncOp> functions);
  LogicalResult lower(func::FuncOp function);

private:
  Value constant(int64_t value) {
    return LLVM::ConstantOp::create(b, i64, value);
  }
  Value toLLVM(Value value) {
    Type type = converter.convertType(value.getType());
    return type == value.getType() ? value : cast(type, value);
  }
  Value cast(Type type, Value value) {
    return UnrealizedConversionCastOp::create(b, type, value).getResult(0);
  }
  Value offsetBy(Value pointer, size_t bytes) {
    return LLVM::GEPOp::create(b, ptr, b.getI8Type(), pointer,
                               constant(static_cast<int64_t>(bytes)));
  }
  Value getBuffer(size_t index) {
    return offsetBy(buffers, index * sizeof(fp4_buffer));
  }

  Value callRuntime(StringRef name, Type result, ValueRange operands);
  Value addressOf(Type type, Attribute value, StringRef name);
  Value addressOf(StringRef text);
  Value allocateSlots(int64_t count);
  Value viewAs(MemRefType type, Value data, ArrayRef<OpFoldResult> sizes,
               ArrayRef<OpFoldResult> strides);
  Value bindArgument(BlockArgument argument, bool isResult);
  Value lowerAlloc(memref::AllocOp op);
  void lowerLaunch(gpu::LaunchFuncOp op);
  LogicalResult lowerOp(Operation *op);

  ImplicitLocOpBuilder b;
  SymbolTable symbols;
  LLVMTypeConverter &converter;
  DenseMap<StringAttr, int64_t> kernelNumbers;
  Type i64 = b.getI64Type();
  Type ptr = LLVM::LLVMPointerType::get(b.getContext());
  /// Of the function being lowered.
  Block *entry = nullptr;
  Value buffers, call;
};
} // namespace

static int64_t getByteSize(Type type) {
  return static_cast<int64_t>(DataLayout().getTypeSize(type).getFixedValue());
}

static Type getBitsType(Type type) {
  return IntegerType::get(type.getContext(), type.getIntOrFloatBitWidth());
}

Value HostLowering::callRuntime(StringRef name, Type result,
                                ValueRange operands) {
  auto callee = symbols.lookup<LLVM::LLVMFuncOp>(name);
  if (!callee) {
    OpBuilder detached(b.getContext());
    callee = LLVM::LLVMFuncOp::create(
        detached, b.getUnknownLoc(), name,
        LLVM::LLVMFunctionType::get(
            result ? result : LLVM::LLVMVoidType::get(b.getContext()),
            llvm::to_vector(operands.getTypes())));
    symbols.insert(callee);
  }
  return LLVM::CallOp::create(b, callee, operands).getResult();
}

/// The address of a new constant, or of a declaration if `value` is null.
Value HostLowering::addressOf(Type type, Attribute value, StringRef name) {
  auto global = value ? nullptr : symbols.lookup<LLVM::GlobalOp>(name);
  if (!global) {
    OpBuilder detached(b.getContext());
    global = LLVM::GlobalOp::create(
        detached, b.getUnknownLoc(), type, /*isConstant=*/value != nullptr,
        value ? LLVM::Linkage::Private : LLVM::Linkage::External, name, value);
    symbols.insert(global);
  }
  return LLVM::AddressOfOp::create(b, global);
}

Value HostLowering::addressOf(StringRef text) {
  return addressOf(LLVM::LLVMArrayType::get(b.getI8Type(), text.size() + 1),
                   b.getStringAttr(text.str() + '\0'), "fp4_text");
}

Value HostLowering::allocateSlots(int64_t count) {
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToStart(entry);
  return LLVM::AllocaOp::create(b, ptr, i64, constant(count));
}

Value HostLowering::viewAs(MemRefType type, Value data,
                           ArrayRef<OpFoldResult> sizes,
                           ArrayRef<OpFoldResult> strides) {
  auto baseType = MemRefType::get({}, type.getElementType());
  Value base = cast(baseType, MemRefDescriptor::fromStaticShape(
                                  b, b.getLoc(), converter, baseType, data));
  return memref::ReinterpretCastOp::create(b, type, base, b.getIndexAttr(0),
                                           sizes, strides);
}

/// Checks the caller's buffer for `argument`, and returns what it holds.
Value HostLowering::bindArgument(BlockArgument argument, bool isResult) {
  auto type = dyn_cast<MemRefType>(argument.getType());
  Type element = converter.convertType(getElementTypeOrSelf(argument));
  runtime::BufferSpec spec{};
  spec.role = isResult ? runtime::Role::Result
              : type   ? runtime::Role::Tensor
                       : runtime::Role::Scalar;
  spec.elementBytes = getByteSize(element);
  spec.rank = type ? type.getRank() : 0;
  for (int64_t dim : llvm::seq(spec.rank))
    spec.sizes[dim] = type.isDynamicDim(dim) ? -1 : type.getDimSize(dim);
  std::array<int64_t, sizeof(spec) / sizeof(int64_t)> words{};
  std::memcpy(words.data(), &spec, sizeof(spec));

  Value buffer = getBuffer(argument.getArgNumber());
  Value specAddress = addressOf(LLVM::LLVMArrayType::get(i64, words.size()),
                                b.getI64TensorAttr(words), "fp4_spec");
  Value data = callRuntime(
      "fp4rt_bind", ptr,
      {call, buffer, constant(argument.getArgNumber()), specAddress});
  // Floats travel as bits: merely to move a bf16, a CPU may call a library.
  if (!type && isa<FloatType>(element))
    return LLVM::BitcastOp::create(
        b, element, LLVM::LoadOp::create(b, getBitsType(element), data));
  if (!type)
    return cast(argument.getType(), LLVM::LoadOp::create(b, element, data));

  auto read = [&](ArrayRef<int64_t> statics, size_t field) {
    SmallVector<OpFoldResult> values;
    for (auto [dim, known] : llvm::enumerate(statics)) {
      if (ShapedType::isStatic(known)) {
        values.push_back(b.getIndexAttr(known));
        continue;
      }
      Value address = offsetBy(buffer, field + dim * sizeof(int64_t));
      values.push_back(
          cast(b.getIndexType(), LLVM::LoadOp::create(b, i64, address)));
    }
    return values;
  };
  SmallVector<OpFoldResult> sizes =
      read(type.getShape(), offsetof(fp4_buffer, sizes));
  return viewAs(
      type, data, sizes,
      read(type.getStridesAndOffset().first, offsetof(fp4_buffer, strides)));
}

Value HostLowering::lowerAlloc(memref::AllocOp op) {
  SmallVector<OpFoldResult> sizes = op.getMixedSizes();
  SmallVector<OpFoldResult> strides(sizes.size());
  OpFoldResult elements = b.getIndexAttr(1);
  for (size_t dim : llvm::reverse(llvm::seq(sizes.size()))) {
    strides[dim] = elements;
    elements = affine::makeComposedFoldedAffineApply(
        b, b.getLoc(), b.getAffineSymbolExpr(0) * b.getAffineSymbolExpr(1),
        {elements, sizes[dim]});
  }
  Value count =
      toLLVM(getValueOrCreateConstantIndexOp(b, b.getLoc(), elements));
  Value size = constant(
      getByteSize(converter.convertType(op.getType().getElementType())));
  Value data = callRuntime("fp4rt_allocate", ptr, {call, count, size});
  return viewAs(op.getType(), data, sizes, strides);
}

void HostLowering::lowerLaunch(gpu::LaunchFuncOp op) {
  // The arguments go as `cuLaunchKernel` takes them: an array of pointers.
  int64_t count = op.getNumKernelOperands();
  Value values = allocateSlots(count), pointers = allocateSlots(count);
  for (auto [index, operand] : llvm::enumerate(op.getKernelOperands())) {
    Value value = toLLVM(operand);
    if (isa<MemRefType>(operand.getType()))
      value = MemRefDescriptor(value).alignedPtr(b, b.getLoc());
    if (isa<FloatType>(value.getType()))
      value =
          b.createOrFold<LLVM::BitcastOp>(getBitsType(value.getType()), value);
    Value slot = offsetBy(values, index * sizeof(int64_t));
    LLVM::StoreOp::create(b, value, slot);
    LLVM::StoreOp::create(b, slot, offsetBy(pointers, index * sizeof(void *)));
  }
  Value sharedBytes = constant(0);
  if (Value bytes = op.getDynamicSharedMemorySize())
    sharedBytes = LLVM::ZExtOp::create(b, i64, bytes);
  callRuntime("fp4rt_launch", {},
              {call, constant(kernelNumbers.lookup(op.getKernelName())),
               toLLVM(op.getGridSizeX()), toLLVM(op.getBlockSizeX()),
               sharedBytes, pointers,
               constant(getLaunchFacts(op).getOverlapped())});
}

LogicalResult HostLowering::lowerOp(Operation *op) {
  if (isa<memref::LoadOp, memref::StoreOp>(op))
    return op->emitOpError("cannot be placed: expected sizes that the host "
                           "knows, found one read from a tensor");
  b.setLoc(op->getLoc());
  b.setInsertionPoint(op);
  bool isLowered = true;
  TypeSwitch<Operation *>(op)
      .Case([&](CheckSizeOp check) {
        callRuntime("fp4rt_check", {},
                    {call, addressOf(check.getWhat()),
                     toLLVM(check.getExpected()), toLLVM(check.getFound())});
      })
      .Case([&](ResultSizeOp size) {
        callRuntime("fp4rt_result_size", {},
                    {call, getBuffer(size.getArgument()),
                     constant(size.getArgumentAttr().getInt()),
                     constant(size.getDimAttr().getInt()),
                     toLLVM(size.getSize())});
      })
      .Case([&](memref::AllocOp alloc) {
        alloc.replaceAllUsesWith(lowerAlloc(alloc));
      })
      .Case([&](gpu::LaunchFuncOp launch) { lowerLaunch(launch); })
      .Case([&](func::ReturnOp) {
        func::ReturnOp::create(b,
                               callRuntime("fp4rt_end", b.getI32Type(), call));
      })
      .Default([&](Operation *) { isLowered = false; });
  if (isLowered)
    op->erase();
  return success();
}

static bool isBindable(Type type) {
  auto buffer = dyn_cast<MemRefType>(type);
  if (!buffer)
    return type.isIntOrIndexOrFloat();
  return buffer.getRank() <= FP4_MAX_RANK && buffer.isStrided() &&
         buffer.getElementType().isIntOrIndexOrFloat() && !isFP4(buffer) &&
         !buffer.getMemorySpace() && buffer.getStridesAndOffset().second == 0;
}

LogicalResult HostLowering::rename(ArrayRef<func::FuncOp> functions) {
  for (func::FuncOp function : functions)
    symbols.remove(function);
  for (func::FuncOp function : functions) {
    std::string symbol = getEntrySymbol(function.getName());
    if (symbols.lookup(symbol))
      return function.emitOpError("expected a symbol of its own, found '")
             << symbol << "' taken";
    function.setName(symbol);
    symbols.insert(function);
  }
  return success();
}

LogicalResult HostLowering::lower(func::FuncOp function) {
  if (function.getNumResults() != 0 ||
      !llvm::all_of(function.getArgumentTypes(), isBindable))
    return function.emitOpError("expected the signature that --fp4-bufferize "
                                "leaves, found ")
           << function.getFunctionType();

  SmallVector<Operation *> ops;
  function.getBody().walk([&](Operation *op) { ops.push_back(op); });
  entry = &function.front();
  b.setLoc(function.getLoc());
  b.setInsertionPointToStart(entry);
  unsigned numArguments = function.getNumArguments();
  buffers = entry->addArgument(ptr, b.getLoc());
  Value options = entry->addArgument(ptr, b.getLoc());
  Value program = addressOf(b.getI8Type(), {}, runtime::programSymbol);
  call = callRuntime("fp4rt_begin", ptr, {program, options});
  for (BlockArgument argument : entry->getArguments().take_front(numArguments))
    argument.replaceAllUsesWith(bindArgument(
        argument, function.getArgAttr(argument.getArgNumber(),
                                      FP4Dialect::resultAttrName) != nullptr));
  entry->eraseArguments(0, numArguments);
  function.removeArgAttrsAttr();
  markOwned(function);
  function.setType(b.getFunctionType({ptr, ptr}, b.getI32Type()));

  return success(
      llvm::all_of(ops, [&](Operation *op) { return succeeded(lowerOp(op)); }));
}

namespace {
struct ConvertHostToLLVMPass
    : fp4::impl::ConvertHostToLLVMPassBase<ConvertHostToLLVMPass> {
  void runOnOperation() override {
    ModuleOp module = getOperation();
    LLVMTypeConverter converter(&getContext());
    HostLowering lowering(module, converter);
    SmallVector<Operation *> converted;
    for (Operation &op : module.getOps())
      if (isa<func::FuncOp, memref::GlobalOp>(op) && isOwned(&op))
        converted.push_back(&op);
    auto functions = llvm::filter_to_vector(
        module.getOps<func::FuncOp>(), [](func::FuncOp function) {
          return !function.isExternal() && isOwned(function);
        });
    if (failed(lowering.rename(functions)))
      return signalPassFailure();
    for (func::FuncOp function : functions)
      if (failed(lowering.lower(function)))
        return signalPassFailure();
    RewritePatternSet patterns(&getContext());
    populateSCFToControlFlowConversionPatterns(patterns);
    if (failed(convertToLLVM(converted, converter, std::move(patterns))))
      return signalPassFailure();
    for (auto function : module.getOps<LLVM::LLVMFuncOp>())
      if (isOwned(function))
        reconcileCasts(function);
  }
};
} // namespace
