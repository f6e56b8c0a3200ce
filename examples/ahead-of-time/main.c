//===- main.c - Call an object that fp4-compile wrote ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "linear.h"

#include <stdio.h>
#include <stdlib.h>

enum { M = 1000, K = 2880, N = 3, BLOCK = 32 };

static fp4_call_options options;

#ifdef USE_CUDA
#include <cuda_runtime_api.h>

static void require(cudaError_t error) {
  if (error != cudaSuccess) {
    fprintf(stderr, "%s\n", cudaGetErrorString(error));
    exit(1);
  }
}

/// Memory that the host and the device can both address.
static void *allocate(size_t bytes) {
  void *memory = NULL;
  require(cudaMallocManaged(&memory, bytes, cudaMemAttachGlobal));
  return memory;
}

static void createStream(void) {
  cudaStream_t stream = NULL;
  require(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  options.stream = stream;
}

static void awaitStream(void) {
  require(cudaStreamSynchronize(options.stream));
}
#else
static void *allocate(size_t bytes) { return malloc(bytes); }
static void createStream(void) {}
static void awaitStream(void) {}
#endif

static fp4_buffer createMatrix(int64_t rows, int64_t columns, size_t bytes) {
  return (fp4_buffer){
      allocate(rows * columns * bytes), 2, {rows, columns}, {columns, 1}};
}

static fp4_buffer drawBytes(int64_t rows, int64_t columns, int first,
                            int count) {
  fp4_buffer buffer = createMatrix(rows, columns, 1);
  for (int64_t i = 0; i < rows * columns; ++i)
    ((uint8_t *)buffer.data)[i] = first + rand() % count;
  return buffer;
}

/// An element of the codes in `operand[0]`, whose scales are `operand[1]`.
static double decode(const fp4_buffer *operand, int row, int k) {
  static const double magnitudes[] = {0, 0.5, 1, 1.5, 2, 3, 4, 6};
  const uint8_t *codes = operand[0].data, *scales = operand[1].data;
  int code = codes[(row * K + k) / 2] >> (k % 2 * 4);
  int scale = 1 << (scales[(row * K + k) / BLOCK] - 127);
  return (code & 8 ? -scale : scale) * magnitudes[code & 7];
}

int main(void) {
  createStream();
  // With scales of 1 and 2, every sum is exact.
  fp4_buffer buffers[] = {
      drawBytes(M, K / 2, 0, 256),       drawBytes(M, K / BLOCK, 127, 2),
      drawBytes(N, K / 2, 0, 256),       drawBytes(N, K / BLOCK, 127, 2),
      createMatrix(N, M, sizeof(float)), createMatrix(N, M, sizeof(float))};
  float *residual = buffers[4].data, *y = buffers[5].data;
  for (int i = 0; i < N * M; ++i)
    residual[i] = (float)i;

  // One vector and several get different kernels.
  for (int vectors = 1; vectors <= N; ++vectors) {
    for (int i = 2; i < 6; ++i)
      buffers[i].sizes[0] = vectors;
    for (int i = 0; i < N * M; ++i)
      y[i] = -1;
    if (fp4_run_linear(buffers, &options) != FP4_SUCCESS)
      return fprintf(stderr, "%s\n", fp4_last_error()), 1;
    awaitStream();
    for (int i = 0; i < vectors * M; ++i) {
      double expected = residual[i];
      for (int k = 0; k < K; ++k)
        expected += decode(buffers, i % M, k) * decode(buffers + 2, i / M, k);
      if (y[i] != expected)
        return fprintf(stderr, "expected %g, found %g\n", expected, y[i]), 1;
    }
    printf("%d x %d sums are exact\n", vectors, M);
  }

  buffers[2].sizes[0] = 1;
  if (fp4_run_linear(buffers, &options) != FP4_INVALID_ARGUMENT)
    return fprintf(stderr, "expected a wrong size to be refused\n"), 1;
  printf("a wrong size gives: %s\n", fp4_last_error());
  return 0;
}
