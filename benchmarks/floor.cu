// The floor: a kernel that reads a buffer and does nothing with it.

#include <cstdint>

// Each thread has `Loads` loads of 16 bytes in flight. An overlapped kernel
// lets the next one start at once, and reads before the previous one has ended.
template <int Loads, bool Overlapped>
__global__ void read(const uint4 *data, size_t count, uint32_t *sink) {
#if __CUDA_ARCH__ >= 900
  if (Overlapped)
    asm volatile("griddepcontrol.launch_dependents;");
#endif
  uint32_t mixed = 0;
  size_t tile = size_t{blockDim.x} * Loads;
  for (size_t first = blockIdx.x * tile + threadIdx.x; first < count;
       first += gridDim.x * tile) {
    uint4 words[Loads];
#pragma unroll
    for (int i = 0; i < Loads; ++i)
      asm volatile(
          "ld.global.nc.L1::no_allocate.L2::128B.v4.u32 {%0, %1, %2, %3}, [%4];"
          : "=r"(words[i].x), "=r"(words[i].y), "=r"(words[i].z),
            "=r"(words[i].w)
          : "l"(data + min(first + i * blockDim.x, count - 1)));
#pragma unroll
    for (const uint4 &word : words)
      mixed ^= word.x ^ word.y ^ word.z ^ word.w;
  }
#if __CUDA_ARCH__ >= 900
  if (Overlapped)
    asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
  // Keeps the loads alive, and almost never writes.
  if (mixed == 0x9E3779B9)
    *sink = mixed;
}

template <bool Overlapped>
static auto *chooseKernel(int loads) {
  return loads == 2   ? read<2, Overlapped>
         : loads == 4 ? read<4, Overlapped>
                      : read<8, Overlapped>;
}

// With `blocks` zero, each block reads one tile.
extern "C" int launch_read(const uint4 *data, size_t bytes, uint32_t *sink,
                           int loads, int threads, int blocks, int overlapped,
                           cudaStream_t stream) {
  size_t count = bytes / sizeof(uint4), tile = size_t(threads) * loads;
  cudaLaunchAttribute overlap{};
  overlap.id = cudaLaunchAttributeProgrammaticStreamSerialization;
  overlap.val.programmaticStreamSerializationAllowed = 1;
  cudaLaunchConfig_t config{};
  config.gridDim = blocks ? blocks : (count + tile - 1) / tile;
  config.blockDim = threads;
  config.stream = stream;
  config.attrs = &overlap;
  config.numAttrs = overlapped ? 1 : 0;
  auto *kernel =
      overlapped ? chooseKernel<true>(loads) : chooseKernel<false>(loads);
  return cudaLaunchKernelEx(&config, kernel, data, count, sink);
}
