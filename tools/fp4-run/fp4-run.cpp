//===- fp4-run.cpp - Compiles and runs IR ---------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Tools/Tools.h"

int main(int argc, char **argv) { return mlir::fp4::runMain(argc, argv); }
