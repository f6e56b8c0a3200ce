//===- Pipelines.cpp - Registration for hosts that use mlir-c -------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "fp4-c/Dialect.h"
#include "fp4/Pipelines/Pipeline.h"
#include "mlir/CAPI/IR.h"

void mlirFP4RegisterDialects(MlirDialectRegistry registry) {
  mlir::fp4::registerDialects(*unwrap(registry));
}

void mlirRegisterFP4Passes() { mlir::fp4::registerPasses(); }
