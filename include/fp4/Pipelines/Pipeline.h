//===- Pipeline.h - From tensors to LLVM ------------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef FP4_PIPELINES_PIPELINE_H
#define FP4_PIPELINES_PIPELINE_H

#include "mlir/IR/DialectRegistry.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Pass/PassOptions.h"

namespace mlir::fp4 {

struct PipelineOptions : PassPipelineOptions<PipelineOptions> {
  Option<std::string> target{*this, "target", llvm::cl::desc("The chip"),
                             llvm::cl::init("cpu")};
  Option<unsigned> multiprocessors{
      *this, "multiprocessors",
      llvm::cl::desc(
          "The device's multiprocessors (0: the chip's usual number)"),
      llvm::cl::init(0)};
  Option<unsigned> x86VectorBits{
      *this, "x86-vector-bits",
      llvm::cl::desc("For the CPU: 256 uses AVX2, 512 AVX-512, and 0 neither"),
      llvm::cl::init(0)};
  Option<bool> explain{*this, "explain",
                       llvm::cl::desc("Explain each schedule in a remark"),
                       llvm::cl::init(false)};
  Option<bool> relaxed{
      *this, "relaxed",
      llvm::cl::desc("Also raise products that round more than ours"),
      llvm::cl::init(false)};
  Option<bool> strict{
      *this, "strict",
      llvm::cl::desc("Fail if a reduction of FP4 data is not raised"),
      llvm::cl::init(false)};
  Option<bool> runtime{
      *this, "runtime",
      llvm::cl::desc("Launch through fp4's runtime, and not gpu.launch_func"),
      llvm::cl::init(true)};
  Option<bool> standalone{
      *this, "standalone",
      llvm::cl::desc("There is no host: compile every public function whole"),
      llvm::cl::init(false)};
};

/// Adds every pass, for a module, and leaves alone what is the host's. Kernels
/// end in one `gpu.module` of LLVM, NVVM or ROCDL ops, not yet serialized.
/// Public functions end as LLVM-dialect entries that call the runtime, or
/// without `runtime` as functions on memrefs around `gpu.launch_func`.
void buildPipeline(OpPassManager &pm, const PipelineOptions &options);

/// Registers the dialects and interface models that the pipeline relies on.
void registerDialects(DialectRegistry &registry);

/// Registers the flags of the passes, and `--fp4-pipeline`.
void registerPasses();

} // namespace mlir::fp4

#endif // FP4_PIPELINES_PIPELINE_H
