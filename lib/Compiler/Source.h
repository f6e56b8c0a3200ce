//===- Source.h - Parsed IR and its diagnostics -----------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef FP4_LIB_COMPILER_SOURCE_H
#define FP4_LIB_COMPILER_SOURCE_H

#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/Diagnostics.h"
#include "mlir/IR/OwningOpRef.h"
#include "llvm/Support/Error.h"
#include "llvm/Support/SourceMgr.h"

namespace mlir::fp4 {

/// One input, in a context of its own.
class Source {
public:
  static DialectRegistry makeRegistry();

  /// `text` is our own, or comes from Screening.h.
  static llvm::Expected<std::unique_ptr<Source>> parse(StringRef text,
                                                       StringRef name);

  /// Raises its products, for those who look at them before the pipeline runs.
  void raise(bool relaxed = false);

  ModuleOp getModule() { return *module; }
  MLIRContext *getContext() { return &context; }

  /// The diagnostics since the last call, as an error.
  llvm::Error takeError();

private:
  explicit Source(const DialectRegistry &registry);

  MLIRContext context;
  llvm::SourceMgr files;
  std::string diagnostics;
  llvm::raw_string_ostream stream{diagnostics};
  SourceMgrDiagnosticHandler handler{files, &context, stream};
  OwningOpRef<ModuleOp> module;
};

} // namespace mlir::fp4

#endif // FP4_LIB_COMPILER_SOURCE_H
