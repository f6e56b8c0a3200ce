//===- PythonEntry.cpp - The commands, for the Python package -------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Tools.h"

// Private to the package, whose console scripts call these.
extern "C" int fp4py_compile_main(int argc, char **argv) {
  return mlir::fp4::compileMain(argc, argv);
}

extern "C" int fp4py_run_main(int argc, char **argv) {
  return mlir::fp4::runMain(argc, argv);
}
