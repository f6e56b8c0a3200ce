//===- cute_layouts.cu - Prints CuTe's layouts of the block-scaled mma ----===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// For NVFP4 and then MXFP4, a line each for A, B, their scales and C. A line
// has the place in the column-major matrix of each value of each lane.
//
//===----------------------------------------------------------------------===//

#include <cute/atom/mma_atom.hpp>

#include <cstdio>

template <typename Layout>
static void printPlaces(Layout layout) {
  for (int lane = 0; lane < cute::size<0>(layout); ++lane)
    for (int value = 0; value < cute::size<1>(layout); ++value)
      std::printf("%d ", static_cast<int>(layout(lane, value)));
  std::puts("");
}

template <typename Scale, int BlockSize>
static void printLayouts() {
  using Code = cutlass::float_e2m1_t;
  using Traits = cute::MMA_Traits<cute::SM120::BLOCKSCALED::SM120_16x8x64_TN_VS<
      Code, Code, float, Scale, BlockSize>>;
  printPlaces(typename Traits::ALayout());
  printPlaces(typename Traits::BLayout());
  printPlaces(typename Traits::SFALayout());
  printPlaces(typename Traits::SFBLayout());
  printPlaces(typename Traits::CLayout());
}

int main() {
  printLayouts<cutlass::float_ue4m3_t, 16>();
  printLayouts<cutlass::float_ue8m0_t, 32>();
}
