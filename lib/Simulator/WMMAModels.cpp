//===- WMMAModels.cpp - gfx1250's matrix instructions and barrier ---------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Model.h"
#include "llvm/ADT/StringMap.h"

using namespace mlir::fp4::simulator;

/// Lane l has half of row l % 16 of A, which is operand 1, and half of that
/// column of B, operand 3. Along K the lanes l and l + 16 take turns, with
/// `Run` elements each. Register r of C, operand 5, is row 8 (l / 16) + r of
/// column l % 16.
template <size_t Run, typename DecodeFn>
static void multiply(Model::Threads lanes, DecodeFn decode) {
  if (lanes[0].get<uint16_t>(4) != 0)
    return lanes[0].fail(
        "expected a WMMA that adds to C as it is, found a modifier");
  std::array<std::array<std::array<double, 4 * Run>, 16>, 2> operands{};
  for (Thread &thread : lanes)
    for (size_t side = 0; side < 2; ++side)
      for (size_t element = 0; element < 2 * Run; ++element) {
        size_t k =
            (2 * (element / Run) + thread.lane / 16) * Run + element % Run;
        operands[side][thread.lane % 16][k] = decode(thread, side, element, k);
      }
  for (Thread &thread : lanes)
    for (size_t r = 0; r < 8; ++r) {
      const auto &row = operands[0][size_t{8} * (thread.lane / 16) + r],
                 &column = operands[1][thread.lane % 16];
      double sum = thread.get<float>(5, r);
      for (size_t k = 0; k < row.size(); ++k)
        sum += row[k] * column[k];
      thread.set(static_cast<float>(sum), r);
    }
}

/// Before A and B each comes a flag that negates it.
static Model multiply16x16x32(double (*decode)(uint16_t)) {
  return Model::perSubgroup([decode](Model::Threads lanes) {
    multiply<8>(lanes,
                [&](Thread &thread, size_t side, size_t element, size_t) {
                  return (thread.get<bool>(2 * side) ? -1 : 1) *
                         decode(thread.get<uint16_t>(2 * side + 1, element));
                });
  });
}

/// Before A and B each comes its format. After C come, for each side, the half
/// of the lanes that has the scales, their format, and a whole row's scales.
static Model multiplyScaled16x16x128(size_t blockSize) {
  return Model::perSubgroup([blockSize](Model::Threads lanes) {
    constexpr uint32_t e2m1 = 4, e8m0 = 0, e4m3 = 2;
    auto get = [&](size_t operand) { return lanes[0].get<uint32_t>(operand); };
    if (get(0) != e2m1 || get(2) != e2m1 || get(7) != get(10) ||
        (get(7) != e8m0 && get(7) != e4m3))
      return lanes[0].fail("expected a scaled WMMA of FP4 with E8M0 or E4M3 "
                           "scales, found other formats");
    multiply<32>(lanes, [&](Thread &thread, size_t side, size_t element,
                            size_t k) {
      Thread &holder = lanes[thread.lane % 16 + 16 * (get(6 + 3 * side) & 1)];
      return getCode(thread, 2 * side + 1, element) *
             getBlockScale(holder, 8 + 3 * side, k / blockSize, get(7) == e4m3);
    });
  });
}

std::optional<Model> mlir::fp4::simulator::findWMMAModel(llvm::StringRef name) {
  static const llvm::StringMap<Model> models = {
      {"wmma.f32.16x16x32.f16.v8f32.v16f16", multiply16x16x32(fromF16)},
      {"wmma.f32.16x16x32.bf16.v8f32.v16bf16", multiply16x16x32(fromBF16)},
      {"wmma.scale.f32.16x16x128.f8f6f4.v8f32.v8i32.v8i32",
       multiplyScaled16x16x128(32)},
      {"wmma.scale16.f32.16x16x128.f8f6f4.v8f32.v8i32.v8i32",
       multiplyScaled16x16x128(16)},
      // A kernel does nothing between the two halves of a barrier.
      {"s.barrier.signal", Model::barrier()},
      {"s.barrier.wait", Model::perThread([](Thread &) {})},
  };
  auto found = models.find(name);
  return found == models.end() ? std::nullopt : std::optional(found->second);
}
