//===- Isolation.h - Work that may crash or hang ----------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef FP4_LIB_COMPILER_ISOLATION_H
#define FP4_LIB_COMPILER_ISOLATION_H

#include "llvm/ADT/STLFunctionalExtras.h"
#include "llvm/ADT/StringRef.h"

#include <string>

namespace mlir::fp4 {

/// Answers a request in another process, whose time and memory have bounds that
/// grow with the request, and whose stack is smaller than a thread's usual one.
using IsolatedWork = llvm::function_ref<std::string(llvm::StringRef request)>;

struct Outcome {
  enum Kind : uint8_t { Died = 0, NotStarted, Replied } kind;
  /// If the process died, its last words, and its stack if it crashed.
  std::string reply;
};

/// Runs `work` in a fork. That suits a command, but not a large host: it copies
/// the host's page tables, and any lock that another thread holds.
Outcome runInFork(llvm::StringRef request, IsolatedWork work);

/// Starts the program `fp4-helper`, from beside this shared library. It loads
/// the library afresh and calls `symbol`, which must call `serveRequest`.
Outcome runInHelper(llvm::StringRef request, const char *symbol);

/// For the work to call: what to reply if the process dies from now on.
void setLastWords(llvm::StringRef words);

/// The other process's side. Its standard input is a file with the request.
[[noreturn]] void serveRequest(IsolatedWork work);

} // namespace mlir::fp4

#endif // FP4_LIB_COMPILER_ISOLATION_H
