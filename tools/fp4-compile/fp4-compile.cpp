//===- fp4-compile.cpp - Compiles IR for a target -------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Tools/Tools.h"

int main(int argc, char **argv) { return mlir::fp4::compileMain(argc, argv); }
