//===- AMDModels.cpp - Instructions of the CDNA ISA -----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Model.h"
#include "llvm/ADT/StringMap.h"

using namespace mlir::fp4::simulator;
using llvm::StringRef;

/// Each selector byte picks one of eight, with operand 1 as the low word. From
/// 8 to 11 it gives the sign of byte 1, 3, 5 or 7; 12 is zero, and more is
/// 0xFF.
static void permuteBytes(Thread &thread) {
  auto source = [&](size_t byte) {
    return thread.get<int8_t>(byte < 4 ? 1 : 0, byte % 4);
  };
  for (size_t index = 0; index < 4; ++index) {
    size_t selector = thread.get<uint8_t>(2, index);
    thread.set<int8_t>(selector < 8     ? source(selector)
                       : selector < 12  ? source(2 * (selector - 8) + 1) >> 7
                       : selector == 12 ? 0
                                        : -1,
                       index);
  }
}

/// Counts the bits of half `half` of a mask that are below the lane's.
static Model countLowerLanes(unsigned half) {
  return Model::perThread([half](Thread &thread) {
    auto lower = static_cast<uint32_t>(((uint64_t{1} << thread.lane) - 1) >>
                                       (32 * half));
    thread.set<uint32_t>(llvm::popcount(thread.get<uint32_t>(0) & lower) +
                         thread.get<uint32_t>(1));
  });
}

/// Each lane reads operand 1 of the lane at a byte address.
static void permuteLanes(Model::Threads lanes) {
  for (Thread &thread : lanes)
    thread.set(
        lanes[thread.get<uint32_t>(0) / 4 % lanes.size()].get<uint32_t>(1));
}

//===----------------------------------------------------------------------===//
// Conversions
//===----------------------------------------------------------------------===//

/// Only the exponent field of a scale operand counts.
static double getScale(const Thread &thread, size_t index) {
  return fromE8M0(thread.get<uint32_t>(index) >> 23 & 255);
}

static double decodeFP4(const Thread &thread, size_t half) {
  auto byte = thread.get<uint8_t>(0, thread.get<uint32_t>(2) & 3);
  return fromE2M1(byte >> (4 * half) & 15) * getScale(thread, 1);
}

static Model decodeTo16Bits(const llvm::fltSemantics &format) {
  return Model::perThread([&format](Thread &thread) {
    for (size_t half = 0; half < 2; ++half)
      thread.set(toBits(decodeFP4(thread, half), format), half);
  });
}

static void decodeToF32(Thread &thread) {
  for (size_t half = 0; half < 2; ++half)
    thread.set(static_cast<float>(decodeFP4(thread, half)), half);
}

/// Operand 1 says which `count` bytes of a word are converted.
static Model decodeFP8(const llvm::fltSemantics &format, size_t count) {
  return Model::perThread([&format, count](Thread &thread) {
    for (size_t index = 0; index < count; ++index) {
      auto byte =
          thread.get<uint8_t>(0, thread.get<uint8_t>(1) * count + index);
      thread.set(llvm::APFloat(format, llvm::APInt(8, byte)).convertToFloat(),
                 index);
    }
  });
}

static void encodeFromBF16(Thread &thread) {
  auto code = [&](size_t half) {
    return toE2M1(fromBF16(thread.get<uint16_t>(1, half)) /
                  getScale(thread, 2));
  };
  thread.set(thread.get<uint32_t>(0));
  thread.set<uint8_t>(code(0) | code(1) << 4, thread.get<uint32_t>(3) & 3);
}

//===----------------------------------------------------------------------===//
// Matrix instructions
//===----------------------------------------------------------------------===//

/// Lane l holds `PerLane` elements, from k = PerLane * (l / 16), of row l % 16
/// of A and of that column of B. Its register r of D is row 4 * (l / 16) + r of
/// column l % 16.
template <size_t PerLane, typename DecodeFn>
static void multiply16x16(Model::Threads lanes, DecodeFn decode) {
  std::array<std::array<std::array<double, 4 * PerLane>, 16>, 2> operands{};
  for (Thread &thread : lanes)
    for (size_t side = 0; side < 2; ++side)
      decode(thread, side,
             llvm::MutableArrayRef<double>(operands[side][thread.lane % 16])
                 .slice(PerLane * (thread.lane / 16), PerLane));
  for (Thread &thread : lanes)
    for (size_t r = 0; r < 4; ++r) {
      const auto &row = operands[0][size_t{4} * (thread.lane / 16) + r],
                 &column = operands[1][thread.lane % 16];
      double sum = thread.get<float>(2, r);
      for (size_t k = 0; k < row.size(); ++k)
        sum += row[k] * column[k];
      thread.set(static_cast<float>(sum), r);
    }
}

template <size_t K>
static Model multiply16Bits(double (*decode)(uint16_t)) {
  return Model::perSubgroup([decode](Model::Threads lanes) {
    multiply16x16<K / 4>(lanes, [&](const Thread &thread, size_t side,
                                    llvm::MutableArrayRef<double> values) {
      for (size_t index = 0; index < values.size(); ++index)
        values[index] = decode(thread.get<uint16_t>(side, index));
    });
  });
}

/// After A, B and C come the two formats, and for each side a byte number and a
/// word of scales. A lane's scale covers its own 32 elements.
static void multiplyScaled16x16x128(Model::Threads lanes) {
  constexpr uint32_t e2m1 = 4;
  if (lanes[0].get<uint32_t>(3) != e2m1 || lanes[0].get<uint32_t>(4) != e2m1)
    return lanes[0].fail(
        "expected a scaled MFMA of FP4 operands, found another format");
  multiply16x16<32>(lanes, [](const Thread &thread, size_t side,
                              llvm::MutableArrayRef<double> values) {
    double scale = fromE8M0(thread.get<uint8_t>(
        6 + 2 * side, thread.get<uint32_t>(5 + 2 * side) & 3));
    for (size_t index = 0; index < 32; ++index)
      values[index] = scale * fromE2M1(thread.get<uint8_t>(side, index / 2) >>
                                           (4 * (index % 2)) &
                                       15);
  });
}

//===----------------------------------------------------------------------===//
// Buffers
//===----------------------------------------------------------------------===//

/// A base and a size in bytes. Simulated code holds a pointer to one.
using Descriptor = std::pair<uintptr_t, uint32_t>;

static void makeDescriptor(Thread &thread) {
  if (thread.get<uint16_t>(1) != 0)
    return thread.fail("expected a raw buffer, found one with a stride");
  thread.set(&*thread.descriptors
                   .emplace(thread.get<uintptr_t>(0), thread.get<uint32_t>(2))
                   .first);
}

/// Out of range, a load gives zeros. Sources disagree on an access that crosses
/// the end and on whether the scalar offset counts, so both are faults here.
static void loadFromBuffer(Thread &thread, void *to, size_t bytes,
                           uint32_t offset, uint32_t scalarOffset) {
  auto [base, size] = *thread.get<const Descriptor *>(0);
  if (scalarOffset != 0 || (offset < size && bytes > size - offset))
    return thread.fail(
        "a buffer load has a scalar offset, or crosses the buffer's end");
  std::memset(to, 0, bytes);
  if (offset < size)
    thread.load(to, base + offset, bytes, std::min<size_t>(bytes, 4));
}

/// The operands are the descriptor, the first lane's address, the size, the two
/// offsets and an immediate one.
static void loadToShared(Thread &thread) {
  if (thread.get<uint32_t>(2) != 16 || thread.get<uint32_t>(5) != 0)
    return thread.fail(
        "expected a load to LDS of 16 bytes, with no immediate offset");
  PendingLoad &load =
      thread.startLoad(thread.get<uintptr_t>(1) + size_t{16} * thread.lane, 16);
  loadFromBuffer(thread, &load.data, load.bytes, thread.get<uint32_t>(3),
                 thread.get<uint32_t>(4));
}

/// Loads to LDS land as late as the count of loads in flight allows.
static void waitForCounts(Thread &thread) {
  auto fields = thread.get<uint32_t>(0);
  thread.landLoads((fields & 15) | (fields >> 14 & 3) << 4);
}

static Model loadBuffer(size_t bytes) {
  return Model::perThread([bytes](Thread &thread) {
    loadFromBuffer(thread, thread.slots, bytes, thread.get<uint32_t>(1),
                   thread.get<uint32_t>(2));
  });
}

std::optional<Model> mlir::fp4::simulator::findAMDModel(StringRef name,
                                                        int version) {
  // CDNA 3 reads these bytes in a format of its own.
  if (name == "llvm.amdgcn.cvt.pk.f32.fp8" && version == 94)
    return decodeFP8(llvm::APFloat::Float8E4M3FNUZ(), 2);
  // Each with the first version that has it.
  static const llvm::StringMap<std::pair<int, Model>> models = {
      {"workitem.id.x", {0, Model::perThread([](Thread &t) { t.set(t.id); })}},
      {"workgroup.id.x",
       {0, Model::perThread([](Thread &t) { t.set(t.workgroupId); })}},
      {"mbcnt.lo", {0, countLowerLanes(0)}},
      {"mbcnt.hi", {0, countLowerLanes(1)}},
      {"sched.barrier", {0, Model::perThread([](Thread &) {})}},
      {"s.barrier", {0, Model::barrier()}},
      {"wave.barrier", {0, Model::subgroupBarrier()}},
      {"s.waitcnt", {0, Model::perThread(waitForCounts)}},
      {"ds.bpermute", {0, Model::perSubgroup(permuteLanes)}},
      {"perm", {0, Model::perThread(permuteBytes)}},
      {"sdot4", {0, Model::perThread(dotSignedBytes)}},
      {"mfma.f32.16x16x16f16", {0, multiply16Bits<16>(fromF16)}},
      {"mfma.f32.16x16x16bf16.1k", {0, multiply16Bits<16>(fromBF16)}},
      {"make.buffer.rsrc.p8.p0", {0, Model::perThread(makeDescriptor)}},
      {"make.buffer.rsrc.p8.p1", {0, Model::perThread(makeDescriptor)}},
      {"raw.ptr.buffer.load.i8", {0, loadBuffer(1)}},
      {"raw.ptr.buffer.load.i16", {0, loadBuffer(2)}},
      {"raw.ptr.buffer.load.i32", {0, loadBuffer(4)}},
      {"raw.ptr.buffer.load.v2i32", {0, loadBuffer(8)}},
      {"raw.ptr.buffer.load.v4i32", {0, loadBuffer(16)}},
      {"raw.ptr.buffer.load.lds", {95, Model::perThread(loadToShared)}},
      {"mfma.f32.16x16x32.f16", {95, multiply16Bits<32>(fromF16)}},
      {"mfma.f32.16x16x32.bf16", {95, multiply16Bits<32>(fromBF16)}},
      {"cvt.f32.fp8", {95, decodeFP8(llvm::APFloat::Float8E4M3FN(), 1)}},
      {"cvt.scalef32.pk.bf16.fp4",
       {95, decodeTo16Bits(llvm::APFloat::BFloat())}},
      {"cvt.scalef32.pk.f16.fp4",
       {95, decodeTo16Bits(llvm::APFloat::IEEEhalf())}},
      {"cvt.scalef32.pk.f32.fp4", {95, Model::perThread(decodeToF32)}},
      {"cvt.scalef32.pk.fp4.bf16", {95, Model::perThread(encodeFromBF16)}},
      {"mfma.scale.f32.16x16x128.f8f6f4.v4i32.v4i32",
       {95, Model::perSubgroup(multiplyScaled16x16x128)}},
  };
  if (!name.consume_front("llvm.amdgcn."))
    return std::nullopt;
  if (version == 125) {
    if (std::optional<Model> model = findWMMAModel(name))
      return model;
    // It has neither the MFMA, nor what gfx950 added.
    if (name.starts_with("mfma."))
      return std::nullopt;
    version = 0;
  }
  auto found = models.find(name);
  if (found == models.end() || version < found->second.first)
    return std::nullopt;
  return found->second.second;
}
