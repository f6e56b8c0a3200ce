//===- Stages.h - Parts of the pipeline that tools run alone ----*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef FP4_LIB_PIPELINES_STAGES_H
#define FP4_LIB_PIPELINES_STAGES_H

#include "mlir/Pass/PassManager.h"

namespace mlir::fp4 {

/// Adds the passes that leave each product as its schedule is chosen for it:
/// with its epilogue, and beside any product that shares its kernel.
void buildFusionPipeline(OpPassManager &pm, bool standalone,
                         bool relaxed = false, bool strict = false);

} // namespace mlir::fp4

#endif // FP4_LIB_PIPELINES_STAGES_H
