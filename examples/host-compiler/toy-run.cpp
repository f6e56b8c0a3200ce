//===- toy-run.cpp - A small compiler that embeds fp4 ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// It has a dialect of its own, bufferizes for itself, and launches fp4's
// kernels in its own way: by a loop over their workgroups, on the CPU.
//
//===----------------------------------------------------------------------===//

#include "fp4/Pipelines/Pipeline.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/ExecutionEngine/ExecutionEngine.h"
#include "mlir/InitAllDialects.h"
#include "mlir/InitAllExtensions.h"
#include "mlir/InitAllPasses.h"
#include "mlir/Parser/Parser.h"
#include "mlir/Pass/PassRegistry.h"
#include "mlir/Target/LLVMIR/Dialect/Builtin/BuiltinToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/LLVMIR/LLVMToLLVMIRTranslation.h"
#include "llvm/Support/TargetSelect.h"

using namespace mlir;

namespace toy {
/// Has one op: `"toy.expect"(%found) {value = 1.0 : f32} : (f32) -> ()`.
struct ToyDialect : Dialect {
  explicit ToyDialect(MLIRContext *context)
      : Dialect(getDialectNamespace(), context, TypeID::get<ToyDialect>()) {
    allowUnknownOperations();
  }
  static StringRef getDialectNamespace() { return "toy"; }
};
} // namespace toy

static int checked = 0, wrong = 0;

static void expect(float found, float expected) {
  llvm::outs() << "expected " << expected << ", found " << found << "\n";
  ++checked;
  wrong += found != expected;
}

static void lowerToyOps(ModuleOp module) {
  auto b =
      ImplicitLocOpBuilder::atBlockBegin(module.getLoc(), module.getBody());
  auto callee = LLVM::LLVMFuncOp::create(
      b, "expect",
      LLVM::LLVMFunctionType::get(LLVM::LLVMVoidType::get(b.getContext()),
                                  {b.getF32Type(), b.getF32Type()}));
  module.walk([&](Operation *op) {
    if (op->getName().getStringRef() != "toy.expect")
      return;
    b.setInsertionPoint(op);
    Value value =
        arith::ConstantOp::create(b, op->getAttrOfType<FloatAttr>("value"));
    LLVM::CallOp::create(b, callee, ValueRange{op->getOperand(0), value});
    op->erase();
  });
}

/// A kernel takes a memref as its address, and on the CPU its workgroup last.
static void lowerLaunches(ModuleOp module) {
  module.walk([](gpu::LaunchFuncOp launch) {
    ImplicitLocOpBuilder b(launch.getLoc(), launch);
    auto loop = scf::ForOp::create(b, arith::ConstantIndexOp::create(b, 0),
                                   launch.getGridSizeX(),
                                   arith::ConstantIndexOp::create(b, 1));
    b.setInsertionPointToStart(loop.getBody());
    SmallVector<Value> arguments = launch.getKernelOperands();
    arguments.push_back(loop.getInductionVar());
    for (Value &argument : arguments) {
      bool isBuffer = isa<MemRefType>(argument.getType());
      if (isBuffer)
        argument = memref::ExtractAlignedPointerAsIndexOp::create(b, argument);
      if (argument.getType().isIndex())
        argument = arith::IndexCastOp::create(b, b.getI64Type(), argument);
      if (isBuffer)
        argument = LLVM::IntToPtrOp::create(
            b, LLVM::LLVMPointerType::get(b.getContext()), argument);
    }
    LLVM::CallOp::create(b, TypeRange(), launch.getKernelName(), arguments);
    launch.erase();
  });
  for (auto kernels : llvm::to_vector(module.getOps<gpu::GPUModuleOp>())) {
    module.getBody()->getOperations().splice(
        kernels->getIterator(), kernels.getBody()->getOperations());
    kernels.erase();
  }
}

static LogicalResult compile(ModuleOp module) {
  PassManager products(module.getContext());
  fp4::PipelineOptions options;
  options.target = "cpu";
  options.runtime = false;
  fp4::buildPipeline(products, options);
  if (failed(products.run(module)))
    return failure();

  // Nothing of fp4's dialect is left.
  lowerLaunches(module);
  lowerToyOps(module);
  PassManager rest(module.getContext());
  return failure(
      failed(parsePassPipeline(
          "convert-elementwise-to-linalg, one-shot-bufferize, "
          "convert-linalg-to-loops, expand-strided-metadata, lower-affine, "
          "convert-scf-to-cf, convert-to-llvm, reconcile-unrealized-casts",
          rest)) ||
      failed(rest.run(module)));
}

int main(int argc, char **argv) {
  if (argc != 2) {
    llvm::errs() << "usage: toy-run program.mlir\n";
    return 1;
  }
  registerAllPasses();
  DialectRegistry registry;
  registry.insert<toy::ToyDialect>();
  registerAllDialects(registry);
  registerAllExtensions(registry);
  registerBuiltinDialectTranslation(registry);
  registerLLVMDialectTranslation(registry);
  fp4::registerDialects(registry);
  MLIRContext context(registry);
  auto module = parseSourceFile<ModuleOp>(argv[1], &context);
  if (!module || failed(compile(*module)))
    return 1;

  llvm::InitializeNativeTarget();
  llvm::InitializeNativeTargetAsmPrinter();
  llvm::ExitOnError exitOnError;
  auto engine = exitOnError(ExecutionEngine::create(*module));
  engine->registerSymbols([](llvm::orc::MangleAndInterner mangle) {
    return llvm::orc::SymbolMap{{mangle("expect"),
                                 {llvm::orc::ExecutorAddr::fromPtr(expect),
                                  llvm::JITSymbolFlags::Exported}}};
  });
  exitOnError(engine->invokePacked("main"));
  return checked == 0 || wrong != 0;
}
