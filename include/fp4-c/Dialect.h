//===- Dialect.h - The dialect, for hosts that use mlir-c ---------*- C -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Unlike Compiler.h, this works in the host's own MLIR context.
//
//===----------------------------------------------------------------------===//

#ifndef FP4_C_DIALECT_H
#define FP4_C_DIALECT_H

#include "mlir-c/IR.h"

#ifdef __cplusplus
extern "C" {
#endif

/// The dialect, with its bufferization models. In `FP4::CAPIDialect`.
MLIR_DECLARE_CAPI_DIALECT_REGISTRATION(FP4, fp4);

/// Registers the dialects and interface models that the passes rely on. In
/// `FP4::CAPIPipelines`, like the next.
MLIR_CAPI_EXPORTED void mlirFP4RegisterDialects(MlirDialectRegistry registry);

/// Makes the passes and the pipelines known to `mlirParsePassPipeline`.
MLIR_CAPI_EXPORTED void mlirRegisterFP4Passes(void);

#ifdef __cplusplus
}
#endif

#endif // FP4_C_DIALECT_H
