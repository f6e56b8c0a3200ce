//===- Screening.h - Input that would crash the parser ----------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Upstream's parsers trust their input. The bytecode reader believes its sizes
// and indices, the text parser recurses without a bound and crashes on a few
// attributes, and aliases can double at each line. So another process parses
// and prints a user's input first. What comes back is text that is safe to
// parse, though it may still be invalid. Bytecode is read only there.
//
//===----------------------------------------------------------------------===//

#ifndef FP4_LIB_COMPILER_SCREENING_H
#define FP4_LIB_COMPILER_SCREENING_H

#include "mlir/IR/DialectRegistry.h"
#include "llvm/Support/Error.h"

namespace mlir::fp4 {

/// How the input is going to be parsed.
struct ParseOptions {
  bool allowUnregistered = false;
  bool implicitModule = true;
  bool verify = true;
  StringRef splitMarker;
};

/// For the commands, which can afford a fork.
llvm::Expected<std::string> screenInFork(StringRef input, StringRef name,
                                         const DialectRegistry &registry,
                                         const ParseOptions &options = {});

/// For the shared library, before `Source::parse`. It forks the host only if
/// `fp4-helper` cannot be started.
llvm::Expected<std::string> screenInHelper(StringRef input, StringRef name);

} // namespace mlir::fp4

#endif // FP4_LIB_COMPILER_SCREENING_H
