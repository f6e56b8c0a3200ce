//===- main.c - Compile and run from several threads ----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Any arguments name libraries to load first, such as another LLVM.
//
//===----------------------------------------------------------------------===//

#include "fp4-c/Compiler.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { THREADS = 4 };

static const char source[] =
    "func.func @f(%a: tensor<2x16xf4E2M1FN>, %s: tensor<2x1xf8E4M3FN>,\n"
    "             %x: tensor<16xf32>, %b: tensor<2xf32>) -> tensor<2xf32> {\n"
    "  %y = fp4.scaled_matvec\n"
    "      matrix(%a, %s : tensor<2x16xf4E2M1FN>, tensor<2x1xf8E4M3FN>)\n"
    "      vector(%x : tensor<16xf32>) outs(%b : tensor<2xf32>)\n"
    "      -> tensor<2xf32>\n"
    "  return %y : tensor<2xf32>\n"
    "}\n";

static void require(int holds, const char *what) {
  if (!holds) {
    fprintf(stderr, "expected %s; the last error is: %s\n", what,
            fp4_last_error());
    exit(1);
  }
}

static fp4_module *compile(const char *target) {
  fp4_module *module = NULL;
  require(!fp4_compile(source, strlen(source), "f.mlir", target, &module),
          "a module");
  return module;
}

static void run(fp4_entry entry, float bias) {
  // The rows are (0.5, 1, 0, ...) times 1, and (..., 0, -6) times 2.
  uint8_t codes[16] = {[0] = 0x21, [15] = 0xF0}, scales[] = {0x38, 0x40};
  float x[16] = {1, 10, [15] = 100}, b[] = {bias, -bias}, y[2];
  fp4_buffer buffers[] = {{codes, 2, {2, 8}, {8, 1}},
                          {scales, 2, {2, 1}, {1, 1}},
                          {x, 1, {16}, {1}},
                          {b, 1, {2}, {1}},
                          {y, 1, {2}, {1}}};
  require(!entry(buffers, NULL), "a call that succeeds");
  require(y[0] == 10.5F + bias && y[1] == -1200 - bias, "the exact sums");
}

static fp4_module *shared;

static void *work(void *argument) {
  int number = *(int *)argument;
  // Each thread has its own last error.
  char name[16];
  snprintf(name, sizeof(name), "bad%d.mlir", number);
  fp4_module *module = NULL;
  require(fp4_compile(source, 40, name, "cpu", &module) == FP4_COMPILE_ERROR,
          "a syntax error");

  fp4_entry entry = NULL;
  require(!fp4_module_entry(shared, "f", &entry), "an entry");
  for (int call = 0; call < 1000; ++call)
    run(entry, (float)(number + call));

  // A GPU's code needs no GPU to be compiled, or simulated.
  module = compile(number % 2 ? "sm_90" : "gfx950");
  const char *object = NULL;
  size_t size = 0;
  require(!fp4_module_emit(module, FP4_ARTIFACT_OBJECT, &object, &size) &&
              memcmp(object, "\177ELF", 4) == 0,
          "an object");
  require(!fp4_module_simulated_entry(module, "f", &entry), "a simulator");
  run(entry, (float)number);
  fp4_module_destroy(module);

  require(strstr(fp4_last_error(), name) != NULL, "this thread's diagnostic");
  return NULL;
}

int main(int argc, char **argv) {
  for (int i = 1; i < argc; ++i)
    require(dlopen(argv[i], RTLD_NOW | RTLD_GLOBAL) != NULL, argv[i]);
  shared = compile("cpu");
  pthread_t threads[THREADS];
  int numbers[THREADS];
  for (int i = 0; i < THREADS; ++i) {
    numbers[i] = i;
    require(!pthread_create(&threads[i], NULL, work, &numbers[i]), "a thread");
  }
  for (int i = 0; i < THREADS; ++i)
    pthread_join(threads[i], NULL);
  fp4_module_destroy(shared);
  puts("every thread's sums are exact");
  return 0;
}
