//===- main.c - Call a layer that had no fp4 op ---------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "checkpoint.h"

#include <stdio.h>

int main(void) {
  // The rows are (0.5, 1, 0, ...) times 1, and (..., 0, -6) times 2.
  uint8_t codes[16] = {[0] = 0x21, [15] = 0xF0}, scales[] = {0x38, 0x40};
  float global = 0.5F, x[16] = {1, 10, [15] = 100}, y[2];
  fp4_buffer buffers[] = {{codes, 2, {2, 8}, {8, 1}},
                          {scales, 2, {2, 1}, {1, 1}},
                          {&global},
                          {x, 1, {16}, {1}},
                          {y, 1, {2}, {1}}};
  if (fp4_run_layer(buffers, NULL) != FP4_SUCCESS)
    return fprintf(stderr, "%s\n", fp4_last_error()), 1;
  printf("%g %g\n", y[0], y[1]);
  return y[0] != 5.25F || y[1] != -600;
}
