//===- fp4-helper.c - A fresh process for the library ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// The library starts this program, for work that must not crash its host.
//
//===----------------------------------------------------------------------===//

#include <dlfcn.h>
#include <stdio.h>

int main(int argc, char **argv) {
  if (argc != 3) {
    fputs("error: fp4-helper is for libFP4.so to start\n", stderr);
    return 1;
  }
  void *library = dlopen(argv[1], RTLD_LAZY);
  void (*serve)(void) = library ? (void (*)(void))dlsym(library, argv[2]) : 0;
  if (serve)
    serve();
  return 1;
}
