//===- main.c - Call a model that upstream lowered ------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

enum { HIDDEN = 256, INTERMEDIATE = 512, BLOCK = 32 };

#ifdef USE_CUDA
// The host's ops and the kernels share their buffers, so both must address
// them.
void *allocateManaged(size_t bytes);
void freeManaged(void *memory);
#else
#define allocateManaged malloc
#define freeManaged free
#endif

static int allocations, releases;

/// Upstream's `use-generic-functions` calls these two for the model's buffers.
void *_mlir_memref_to_llvm_alloc(size_t bytes) {
  ++allocations;
  return allocateManaged(bytes);
}

void _mlir_memref_to_llvm_free(void *memory) {
  ++releases;
  freeManaged(memory);
}

typedef struct {
  float *allocated, *data;
  int64_t offset, size, stride;
} Vector;

typedef struct {
  uint8_t *allocated, *data;
  int64_t offset, sizes[2], strides[2];
} Matrix;

void _mlir_ciface_model(Matrix *up, Matrix *upScales, Matrix *down,
                        Matrix *downScales, Vector *input, Vector *output);

static Matrix drawBytes(int rows, int columns, int first, int count) {
  uint8_t *data = allocateManaged((size_t)rows * columns);
  for (int i = 0; i < rows * columns; ++i)
    data[i] = first + rand() % count;
  return (Matrix){data, data, 0, {rows, columns}, {columns, 1}};
}

static Vector drawFloats(int size) {
  float *data = allocateManaged(size * sizeof(float));
  for (int i = 0; i < size; ++i)
    data[i] = (float)(rand() % 17 - 8);
  return (Vector){data, data, 0, size, 1};
}

static double multiplyRow(Matrix codes, Matrix scales, int row,
                          const double *x) {
  static const double magnitudes[] = {0, 0.5, 1, 1.5, 2, 3, 4, 6};
  double sum = 0;
  for (int64_t k = 0, size = 2 * codes.sizes[1]; k < size; ++k) {
    int code = codes.data[(row * size + k) / 2] >> (k % 2 * 4);
    sum += ldexp(code & 8 ? -x[k] : x[k],
                 scales.data[(row * size + k) / BLOCK] - 127) *
           magnitudes[code & 7];
  }
  return sum;
}

int main(void) {
  Matrix up = drawBytes(INTERMEDIATE, HIDDEN / 2, 0, 256),
         upScales = drawBytes(INTERMEDIATE, HIDDEN / BLOCK, 125, 2),
         down = drawBytes(HIDDEN, INTERMEDIATE / 2, 0, 256),
         downScales = drawBytes(HIDDEN, INTERMEDIATE / BLOCK, 124, 2);
  Vector input = drawFloats(HIDDEN), output = drawFloats(HIDDEN);
  _mlir_ciface_model(&up, &upScales, &down, &downScales, &input, &output);

  double x[HIDDEN], h[INTERMEDIATE];
  for (int i = 0; i < HIDDEN; ++i)
    x[i] = input.data[i];
  for (int turn = 0; turn < 2; ++turn) {
    double length = 0;
    for (int i = 0; i < HIDDEN; ++i)
      length = hypot(length, x[i]);
    for (int i = 0; i < INTERMEDIATE; ++i)
      h[i] = fmax(multiplyRow(up, upScales, i, x) / length, 0);
    for (int i = 0; i < HIDDEN; ++i)
      x[i] += multiplyRow(down, downScales, i, h);
  }
  for (int i = 0; i < HIDDEN; ++i)
    if (!(fabs(output.data[i] - x[i]) < 1e-3))
      return fprintf(stderr, "expected %g, found %g\n", x[i], output.data[i]),
             1;
  printf("%d values are right, and %d of %d buffers were freed\n", HIDDEN,
         releases, allocations);
  return releases != allocations;
}
