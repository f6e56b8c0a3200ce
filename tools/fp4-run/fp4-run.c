//===- fp4-run.c - Compiles and runs IR -----------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// The command is in the library. Linking that would make MLIR's symbols global,
// and a GPU's runtime that brings its own LLVM would bind to them and crash.
//
//===----------------------------------------------------------------------===//

#include <dlfcn.h>
#include <stdio.h>

int main(int argc, char **argv) {
  void *library = dlopen(FP4_LIBRARY, RTLD_LAZY | RTLD_LOCAL);
  int (*run)(int, char **) =
      library ? (int (*)(int, char **))dlsym(library, "fp4py_run_main") : 0;
  if (run)
    return run(argc, argv);
  fprintf(stderr, "fp4-run: error: %s\n", dlerror());
  return 1;
}
