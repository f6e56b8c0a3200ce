//===- NVIDIAModels.cpp - Instructions of the PTX ISA ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Model.h"
#include "llvm/ADT/StringMap.h"
#include "llvm/Support/Regex.h"

using namespace mlir::fp4::simulator;
using llvm::APFloat;
using llvm::StringRef;

/// Each nibble of the selector picks one of the eight bytes of operands 0 and
/// 1; its top bit asks for that byte's sign in all eight bits.
static void permuteBytes(Thread &thread) {
  for (size_t index = 0; index < 4; ++index) {
    unsigned nibble = thread.get<uint32_t>(2) >> (4 * index) & 15;
    auto byte = thread.get<int8_t>(nibble >> 2 & 1, nibble & 3);
    thread.set<int8_t>(nibble & 8 ? byte >> 7 : byte, index);
  }
}

/// Bit `4a + 2b + c` of the table is the result for the bits `a`, `b` and `c`.
static Model lookUpBits(unsigned table) {
  return Model::perThread([table](Thread &thread) {
    uint32_t result = 0;
    for (unsigned row = 0; row < 8; ++row) {
      uint32_t matches = table >> row & 1 ? ~0U : 0;
      for (size_t index = 0; index < 3; ++index)
        matches &=
            thread.get<uint32_t>(index) ^ (row >> (2 - index) & 1 ? 0 : ~0U);
      result |= matches;
    }
    thread.set(result);
  });
}

/// The operands are the member mask, the value, the lane mask and the clamp.
static void shuffleButterfly(Model::Threads lanes) {
  for (Thread &thread : lanes) {
    if (thread.get<uint32_t>(0) != ~0U || thread.get<uint32_t>(3) != 31)
      return thread.fail(
          "expected a shuffle of a whole warp, found one of a part");
    thread.set(
        lanes[(thread.lane ^ thread.get<uint32_t>(2)) & 31].get<uint32_t>(1));
    thread.set<uint32_t>(1, 1);
  }
}

static void convertE4M3(Thread &thread) {
  for (size_t index = 0; index < 2; ++index) {
    APFloat value(APFloat::Float8E4M3FN(),
                  llvm::APInt(8, thread.get<uint8_t>(0, index)));
    thread.set(toBits(value.convertToDouble(), APFloat::IEEEhalf()), index);
  }
}

/// The four bytes of a word, each through `cvt.rn.f16x2.e2m1x2`.
static void convertE2M1(Thread &thread) {
  static const std::array<uint16_t, 16> halves = [] {
    std::array<uint16_t, 16> table{};
    for (unsigned code = 0; code < 16; ++code)
      table[code] = toBits(fromE2M1(code), APFloat::IEEEhalf());
    return table;
  }();
  for (size_t index = 0; index < 8; ++index)
    thread.set(halves[thread.get<uint32_t>(0) >> (4 * index) & 15], index);
}

/// The first operand gives the high nibble, and NaN becomes 6.
static void roundToE2M1(Thread &thread) {
  auto round = [&](size_t index) {
    return std::isnan(thread.get<float>(index))
               ? 7
               : toE2M1(thread.get<float>(index));
  };
  thread.set<uint16_t>(round(0) << 4 | round(1));
}

/// With g = lane / 4 and t = lane % 4, accumulator i is operand 6 + i, and
/// holds D[g + 8 (i / 2)][2t + i % 2].
template <size_t K>
static void addProducts(Model::Threads lanes,
                        const std::array<std::array<double, K>, 16> &a,
                        const std::array<std::array<double, K>, 8> &bColumns) {
  for (Thread &thread : lanes)
    for (size_t i = 0; i < 4; ++i) {
      size_t g = thread.lane / 4, t = thread.lane % 4;
      double sum = thread.get<float>(6 + i);
      for (size_t k = 0; k < K; ++k)
        sum += a[g + 8 * (i / 2)][k] * bColumns[2 * t + i % 2][k];
      thread.set(static_cast<float>(sum), i);
    }
}

/// Half h of register r holds A[g + 8 (r % 2)][2t + h + 8 (r / 2)] or
/// B[2t + h + 8r][g].
static Model multiplyM16N8K16(double (*decode)(uint16_t)) {
  return Model::perSubgroup([decode](Model::Threads lanes) {
    std::array<std::array<double, 16>, 16> a{};
    std::array<std::array<double, 16>, 8> bColumns{};
    for (Thread &thread : lanes) {
      size_t g = thread.lane / 4, t = thread.lane % 4;
      for (size_t h = 0; h < 2; ++h) {
        for (size_t r = 0; r < 4; ++r)
          a[g + 8 * (r % 2)][2 * t + h + 8 * (r / 2)] =
              decode(thread.get<uint16_t>(r, h));
        for (size_t r = 0; r < 2; ++r)
          bColumns[g][2 * t + h + 8 * r] =
              decode(thread.get<uint16_t>(4 + r, h));
      }
    }
    addProducts(lanes, a, bColumns);
  });
}

/// Nibble n of register r holds A[g + 8 (r % 2)][k] with
/// k = 32 (r / 2) + 8t + n, or B[32r + 8t + n][g]. After the accumulators come,
/// for each side, a word of scales, its first byte, and a selector s. Lane
/// 4g + 2s + h has the scales of row g + 8h, and lane 4g + s those of column g.
static Model multiplyM16N8K64(size_t blockSize) {
  return Model::perSubgroup([blockSize](Model::Threads lanes) {
    auto getScale = [&](size_t lane, size_t operand, size_t k) {
      return getBlockScale(lanes[lane], operand,
                           lanes[0].get<uint16_t>(operand + 1) + k / blockSize,
                           /*isE4M3=*/blockSize == 16);
    };
    size_t aSelector = lanes[0].get<uint16_t>(12) & 1,
           bSelector = lanes[0].get<uint16_t>(15) & 3;
    std::array<std::array<double, 64>, 16> a{};
    std::array<std::array<double, 64>, 8> bColumns{};
    for (Thread &thread : lanes) {
      size_t g = thread.lane / 4, t = thread.lane % 4;
      for (size_t n = 0; n < 8; ++n) {
        for (size_t r = 0; r < 4; ++r) {
          size_t k = 32 * (r / 2) + 8 * t + n;
          a[g + 8 * (r % 2)][k] =
              getCode(thread, r, n) *
              getScale(4 * g + 2 * aSelector + r % 2, 10, k);
        }
        for (size_t r = 0; r < 2; ++r) {
          size_t k = 32 * r + 8 * t + n;
          bColumns[g][k] =
              getCode(thread, 4 + r, n) * getScale(4 * g + bSelector, 13, k);
        }
      }
    }
    addProducts(lanes, a, bColumns);
  });
}

/// `[@p] ld.global... {results}, [address];` The operands are the address, the
/// predicate, and perhaps what the results start as.
static std::optional<Model> findLoad(StringRef text) {
  static const llvm::Regex pattern(
      R"(^(@\$[0-9] )?ld\.global(\.nc)?(\.L1::no_allocate)?(\.L2::128B)?(\.v([24]))?\.u(8|16|32) \{[$0-9, ]+\}, \[\$[0-9]\];$)");
  llvm::SmallVector<StringRef> groups;
  if (!pattern.match(text, &groups))
    return std::nullopt;
  bool isPredicated = !groups[1].empty();
  size_t count = groups[6].empty() ? 1 : groups[6][0] - '0';
  size_t bytes = count * (groups[7] == "8" ? 1 : groups[7] == "16" ? 2 : 4);
  return Model::perThread([=](Thread &thread) {
    if (!isPredicated || thread.get<bool>(1)) {
      thread.set<uint32_t>(0);
      return thread.load(thread.slots, thread.get<uintptr_t>(0), bytes, bytes);
    }
    // Registers that were given no value hold all ones, which is a NaN scale.
    for (size_t index = 0; index < count; ++index)
      thread.set(thread.numOperands > 2 ? thread.get<uint32_t>(2 + index) : ~0U,
                 index);
  });
}

/// `[@p] cp.async [to], [from], bytes[, ignore];` An ignored source gives
/// zeros.
static std::optional<Model> findAsyncCopy(StringRef text) {
  static const llvm::Regex pattern(
      R"(^(@\$2 )?cp\.async\.c([ag])\.shared\.global(\.L2::128B)? \[\$0\], \[\$1\], (4|8|16)(, \$2)?;$)");
  llvm::SmallVector<StringRef> groups;
  size_t bytes = 0;
  if (!pattern.match(text, &groups) || groups[4].getAsInteger(10, bytes) ||
      (groups[2] == "g" && bytes != 16))
    return std::nullopt;
  bool isPredicated = !groups[1].empty(), mayIgnore = !groups[5].empty();
  return Model::perThread([=](Thread &thread) {
    if (isPredicated && !thread.get<bool>(2))
      return;
    // Copies land in any order.
    if (llvm::any_of(thread.pendingLoads, [&](const PendingLoad &earlier) {
          return earlier.destination == thread.get<uintptr_t>(0);
        }))
      return thread.fail("race in shared memory: two copies to one place have "
                         "no wait between them");
    PendingLoad &load = thread.startLoad(thread.get<uintptr_t>(0), bytes);
    if (!mayIgnore || !thread.get<bool>(2))
      thread.load(&load.data, thread.get<uintptr_t>(1), bytes, bytes);
  });
}

static void commitGroup(Thread &thread) {
  thread.loadGroups.push_back(thread.pendingLoads.size() -
                              llvm::sum_of(thread.loadGroups));
}

/// Copies land as late as they may; those in no group yet are not waited for.
static void waitForGroups(Thread &thread) {
  for (; thread.loadGroups.size() > thread.get<uint32_t>(0);
       thread.loadGroups.pop_front())
    thread.landLoads(thread.pendingLoads.size() - thread.loadGroups.front());
}

static void voteAny(Model::Threads lanes) {
  bool any =
      llvm::any_of(lanes, [](Thread &lane) { return lane.get<bool>(1); });
  for (Thread &thread : lanes) {
    if (thread.get<uint32_t>(0) != ~0U)
      return thread.fail(
          "expected a vote of a whole warp, found one of a part");
    thread.set(any);
  }
}

std::optional<Model> mlir::fp4::simulator::findNVIDIAModel(StringRef name,
                                                           int version) {
  auto special = [](uint32_t (*read)(const Thread &)) {
    return Model::perThread(
        [read](Thread &thread) { thread.set(read(thread)); });
  };
  // Simulated kernels run one after another.
  static const Model nothing = Model::perThread([](Thread &) {});
  // Each with the first compute capability that has it.
  static const llvm::StringMap<std::pair<int, Model>> models = {
      {"llvm.nvvm.read.ptx.sreg.tid.x",
       {0, special([](const Thread &t) { return t.id; })}},
      {"llvm.nvvm.read.ptx.sreg.ctaid.x",
       {0, special([](const Thread &t) { return t.workgroupId; })}},
      {"llvm.nvvm.read.ptx.sreg.laneid",
       {0, special([](const Thread &t) { return t.lane; })}},
      {"llvm.nvvm.read.ptx.sreg.lanemask.lt",
       {0, special([](const Thread &t) { return ~(~0U << t.lane); })}},
      {"llvm.nvvm.read.ptx.sreg.lanemask.ge",
       {0, special([](const Thread &t) { return ~0U << t.lane; })}},
      {"llvm.nvvm.barrier.cta.sync.aligned.all", {0, Model::barrier()}},
      {"llvm.nvvm.shfl.sync.bfly.f32",
       {0, Model::perSubgroup(shuffleButterfly)}},
      {"llvm.nvvm.shfl.sync.bfly.f32p",
       {0, Model::perSubgroup(shuffleButterfly)}},
      {"llvm.nvvm.bar.warp.sync", {0, Model::subgroupBarrier()}},
      {"llvm.nvvm.vote.any.sync", {0, Model::perSubgroup(voteAny)}},
      {"llvm.nvvm.cp.async.commit.group", {80, Model::perThread(commitGroup)}},
      {"llvm.nvvm.cp.async.wait.group", {80, Model::perThread(waitForGroups)}},
      {"llvm.nvvm.prmt", {0, Model::perThread(permuteBytes)}},
      {"llvm.nvvm.idp4a.s.s", {61, Model::perThread(dotSignedBytes)}},
      {"llvm.nvvm.mma.m16n8k16.row.col.bf16", {80, multiplyM16N8K16(fromBF16)}},
      {"llvm.nvvm.mma.m16n8k16.row.col.f32.f32",
       {80, multiplyM16N8K16(fromF16)}},
      {"llvm.nvvm.mma.block.scale.m16n8k64.row.col.mxf4nvf4.scale.4x.f32.e2m1."
       "e2m1.f32.ue4m3",
       {120, multiplyM16N8K64(16)}},
      {"llvm.nvvm.mma.block.scale.m16n8k64.row.col.mxf4nvf4.scale.2x.f32.e2m1."
       "e2m1.f32.ue8m0",
       {120, multiplyM16N8K64(32)}},
      {"llvm.nvvm.e4m3x2.to.f16x2.rn", {89, Model::perThread(convertE4M3)}},
      {"@$1 prefetch.global.L2 [$0];", {0, nothing}},
      {"llvm.nvvm.griddepcontrol.wait", {90, nothing}},
      {"llvm.nvvm.griddepcontrol.launch.dependents", {90, nothing}},
      {"llvm.nvvm.ff.to.e2m1x2.rn.satfinite",
       {100, Model::perThread(roundToE2M1)}},
      {"{ .reg .b8 b0, b1, b2, b3; mov.b32 {b0, b1, b2, b3}, $4; "
       "cvt.rn.f16x2.e2m1x2 $0, b0; cvt.rn.f16x2.e2m1x2 $1, b1; "
       "cvt.rn.f16x2.e2m1x2 $2, b2; cvt.rn.f16x2.e2m1x2 $3, b3; }",
       {100, Model::perThread(convertE2M1)}},
  };
  if (std::optional<Model> model =
          version == 90 ? findHopperModel(name) : std::nullopt)
    return model;
  auto found = models.find(name);
  if (unsigned table = 0; name.consume_front("lop3.b32 $0, $1, $2, $3, ") &&
                          !name.consumeInteger(0, table) && name == ";")
    return lookUpBits(table);
  if (found == models.end())
    return name.contains("cp.async") && version >= 80 ? findAsyncCopy(name)
                                                      : findLoad(name);
  return version >= found->second.first ? std::optional(found->second.second)
                                        : std::nullopt;
}
