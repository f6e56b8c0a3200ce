//===- HopperModels.cpp - Hopper's asynchronous units ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// From the PTX manual's sections on mbarrier, cp.async.bulk, stmatrix and
// wgmma. A product is computed as it is issued, so two other checks stand for
// its latency. Its reads of shared memory last until the wait that covers them,
// and its registers are followed through the kernel's code.
//
//===----------------------------------------------------------------------===//

#include "HopperModels.h"

#include "Workgroup.h"
#include "llvm/ADT/SetVector.h"
#include "llvm/IR/InlineAsm.h"
#include "llvm/IR/Instructions.h"
#include "llvm/Support/Regex.h"

using namespace mlir::fp4::simulator;
using llvm::StringRef;

bool AsyncUnits::Warpgroup::isBusy() const {
  return !open.empty() ||
         !llvm::all_of(groups, [](auto &group) { return group.empty(); });
}

const char *AsyncUnits::findUnfinished() const {
  if (llvm::any_of(barriers,
                   [](auto &entry) { return entry.second.hasUnseenCopy; }))
    return "the workgroup ends with a bulk copy that nothing has waited for";
  if (llvm::any_of(warpgroups,
                   [](auto &entry) { return entry.second.isBusy(); }))
    return "the workgroup ends with a wgmma that nothing has waited for";
  return nullptr;
}

//===----------------------------------------------------------------------===//
// mbarriers and bulk copies
//===----------------------------------------------------------------------===//

static Access describeAccess(const Thread &thread, uintptr_t address,
                             size_t bytes, Access::Kind kind) {
  return {address,
          bytes,
          /*alignment=*/16,
          kind,
          static_cast<int>(thread.id),
          thread.workgroup->getSubgroup(thread)};
}

static void initBarrier(Thread &thread) {
  if (!thread.get<bool>(2))
    return;
  uint64_t opaque = 0;
  thread.store(thread.get<uintptr_t>(0), &opaque, sizeof(opaque),
               sizeof(opaque));
  auto &barriers = thread.workgroup->getAsyncUnits().barriers;
  AsyncUnits::Barrier barrier;
  barrier.count = barrier.pending = thread.get<uint32_t>(1);
  barrier.source = 1024 + static_cast<int>(barriers.size());
  barriers[thread.get<uintptr_t>(0)] = barrier;
}

/// The barrier at operand `index`, or null after a fault.
static AsyncUnits::Barrier *findBarrier(Thread &thread, size_t index) {
  // Reading it checks that its initialization is visible.
  uint64_t opaque = 0;
  thread.load(&opaque, thread.get<uintptr_t>(index), sizeof(opaque),
              sizeof(opaque));
  auto &barriers = thread.workgroup->getAsyncUnits().barriers;
  auto found = barriers.find(thread.get<uintptr_t>(index));
  if (found != barriers.end())
    return &found->second;
  thread.fail("expected an initialized mbarrier, found none at its address");
  return nullptr;
}

/// A phase completes when no arrival is pending and no byte is in flight.
static void completePhase(AsyncUnits::Barrier &barrier) {
  if (barrier.pending != 0 || barrier.bytesInFlight != 0)
    return;
  ++barrier.phase;
  barrier.pending = barrier.count;
  merge(barrier.complete, barrier.gathering);
}

static void arrive(Thread &thread, int64_t expectedBytes) {
  AsyncUnits::Barrier *barrier = findBarrier(thread, 0);
  if (!barrier)
    return;
  if (--barrier->pending < 0)
    return thread.fail("more arrivals at an mbarrier than its count");
  barrier->bytesInFlight += expectedBytes;
  merge(barrier->gathering, thread.workgroup->getMemory().getClock(
                                static_cast<int>(thread.id),
                                thread.workgroup->getSubgroup(thread)));
  completePhase(*barrier);
}

/// The wait ends once the current phase has the other parity than operand 1.
static Model waitForParity() {
  Model model = Model::perThread([](Thread &thread) {
    if (AsyncUnits::Barrier *barrier = findBarrier(thread, 0)) {
      thread.workgroup->getMemory().learn(static_cast<int>(thread.id),
                                          barrier->complete);
      barrier->hasUnseenCopy = false;
    }
  });
  model.isReady = [](Thread &thread) {
    AsyncUnits::Barrier *barrier = findBarrier(thread, 0);
    return !barrier || barrier->phase % 2 != thread.get<uint32_t>(1);
  };
  return model;
}

/// The manual leaves open which lane it is. The result is its number, and
/// whether it is this one.
static void electLane(Model::Threads lanes) {
  for (Thread &thread : lanes) {
    thread.set(lanes.back().lane);
    thread.set<uint32_t>(thread.lane == lanes.back().lane, 1);
  }
}

/// The bytes land at once, which is the worst time for the stage's last
/// readers. New readers may only count on them after a wait.
static void copyBulk(Thread &thread) {
  if (!thread.get<bool>(4))
    return;
  auto to = thread.get<uintptr_t>(0);
  size_t bytes = thread.get<uint32_t>(2);
  AsyncUnits::Barrier *barrier = findBarrier(thread, 3);
  if (!barrier)
    return;
  if (bytes % 16 != 0)
    return thread.fail("expected a bulk copy of a multiple of 16 bytes");
  std::string error = thread.workgroup->getMemory().writeAsync(
      describeAccess(thread, to, bytes, Access::Write), barrier->source,
      barrier->gathering);
  if (!error.empty())
    return thread.fail(error);
  // The bounds are checked row by row, and a copy spans several.
  for (size_t done = 0; done < bytes; done += 16)
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    thread.load(reinterpret_cast<void *>(to + done),
                thread.get<uintptr_t>(1) + done, 16, 16);
  barrier->bytesInFlight -= static_cast<int64_t>(bytes);
  barrier->hasUnseenCopy = true;
  completePhase(*barrier);
}

/// Lane 8m + r gives the address of row r of matrix m. Register m of lane l
/// holds elements 2 (l % 4) and the next in row l / 4 of that matrix.
static void storeMatrices(Model::Threads lanes) {
  for (Thread &thread : lanes)
    for (size_t matrix = 0; matrix < 4; ++matrix) {
      auto row = lanes[8 * matrix + thread.lane / 4].get<uintptr_t>(0);
      auto pair = thread.get<uint32_t>(1 + matrix);
      size_t column = thread.lane % 4;
      thread.store(row + sizeof(pair) * column, &pair, sizeof(pair),
                   column == 0 ? 16 : sizeof(pair));
    }
}

static void fenceStores(Thread &thread) {
  thread.workgroup->getMemory().fenceStores(static_cast<int>(thread.id));
}

//===----------------------------------------------------------------------===//
// wgmma
//===----------------------------------------------------------------------===//

static constexpr StringRef fenceText = "wgmma.fence.sync.aligned;",
                           waitPrefix = "wgmma.wait_group.sync.aligned ",
                           multiplyPrefix = "wgmma.mma_async.";
/// The operands of a product: four registers of A, the descriptor of B, then D.
static constexpr size_t descriptorOperand = 4, firstSumOperand = 5;

static Model perWarpgroup(
    std::function<void(Model::Threads, AsyncUnits::Warpgroup &)> body) {
  return {Model::Scope::Warpgroup,
          [body = std::move(body)](Model::Threads threads) {
            Thread &first = threads.front();
            body(threads,
                 first.workgroup->getAsyncUnits().warpgroups[first.id]);
            // `.sync` makes each warp's threads meet.
            for (size_t warp = 0; warp < threads.size(); warp += 32)
              first.workgroup->passSubgroupBarrier(threads[warp]);
          }};
}

/// Tied operands come back as they are.
static void passRegisters(Model::Threads threads) {
  for (Thread &thread : threads)
    for (size_t index = 0; index < thread.numOperands; ++index)
      thread.set(thread.get<uint32_t>(index), index);
}

static Model waitForMultiplies(size_t pending) {
  return perWarpgroup(
      [pending](Model::Threads threads, AsyncUnits::Warpgroup &unit) {
        for (; unit.groups.size() > pending; unit.groups.pop_front())
          for (size_t ticket : unit.groups.front())
            threads.front().workgroup->getMemory().endAsyncRead(ticket);
        if (threads.front().numOperands != 0 && unit.isBusy())
          return threads.front().fail(
              "sums are handed on while a wgmma is in flight");
        passRegisters(threads);
      });
}

/// Reads B as `columns x 16`. Without a swizzle it is made of core matrices, 8
/// columns of 16 bytes each. The descriptor gives, in units of 16 bytes, the
/// first one's address, the distance to the next along K, and that along N.
static bool readColumns(Model::Threads threads, AsyncUnits::Warpgroup &unit,
                        double (*decode)(uint16_t),
                        llvm::MutableArrayRef<std::array<double, 16>> columns) {
  Thread &first = threads.front();
  auto descriptor = first.get<uint64_t>(descriptorOperand);
  if (descriptor >> 46 != 0 || llvm::any_of(threads, [&](Thread &thread) {
        return thread.get<uint64_t>(descriptorOperand) != descriptor;
      })) {
    first.fail(
        "expected one descriptor, without a swizzle, in the whole warpgroup");
    return false;
  }
  auto field = [&](int bit) { return (descriptor >> bit & 0x3FFF) << 4; };
  Memory &memory = first.workgroup->getMemory();
  uintptr_t start = memory.findShared(field(0), 0x3FFFF);
  for (size_t column = 0; column < columns.size(); column += 8)
    for (size_t half = 0; half < 2; ++half) {
      uintptr_t core = start + half * field(16) + column / 8 * field(32);
      for (size_t warp = 0; warp < threads.size(); warp += 32) {
        std::string error = memory.startAsyncRead(
            describeAccess(threads[warp], core, 128, Access::Read),
            unit.open.emplace_back());
        if (!error.empty()) {
          threads[warp].fail(error);
          return false;
        }
      }
      // NOLINTNEXTLINE(performance-no-int-to-ptr)
      const auto *elements = reinterpret_cast<const uint16_t *>(core);
      for (size_t index = 0; index < 64; ++index)
        columns[column + index / 8][8 * half + index % 8] =
            decode(elements[index]);
    }
  return true;
}

/// In warp w, with g = lane / 4 and t = lane % 4, half h of register r holds
/// A[16w + g + 8 (r % 2)][2t + h + 8 (r / 2)], and accumulator i is
/// D[16w + g + 8 (i / 2 % 2)][8 (i / 4) + 2t + i % 2].
static Model multiply(size_t n, double (*decode)(uint16_t)) {
  return perWarpgroup([=](Model::Threads threads, AsyncUnits::Warpgroup &unit) {
    if (!unit.isFenced)
      return threads.front().fail(
          "a wgmma has no wgmma.fence since the last group");
    std::vector<std::array<double, 16>> b(n);
    if (!readColumns(threads, unit, decode, b))
      return;
    std::array<std::array<double, 16>, 64> a{};
    auto getRow = [](const Thread &thread, size_t lower) {
      return thread.id % 128 / 32 * 16 + thread.lane / 4 + 8 * lower;
    };
    for (Thread &thread : threads)
      for (size_t r = 0; r < 4; ++r)
        for (size_t h = 0; h < 2; ++h)
          a[getRow(thread, r % 2)]
           [thread.lane % 4 * size_t{2} + h + 8 * (r / 2)] =
               decode(thread.get<uint16_t>(r, h));
    for (Thread &thread : threads)
      for (size_t i = 0; i < n / 2; ++i) {
        double sum = thread.get<float>(firstSumOperand + i);
        for (size_t k = 0; k < 16; ++k)
          sum += a[getRow(thread, i / 2 % 2)][k] *
                 b[8 * (i / 4) + thread.lane % 4 * size_t{2} + i % 2][k];
        thread.set(static_cast<float>(sum), i);
      }
  });
}

static std::optional<Model> findMultiply(StringRef text) {
  static const llvm::Regex pattern(
      R"(^wgmma\.mma_async\.sync\.aligned\.m64n([0-9]+)k16\.f32\.(f16\.f16|bf16\.bf16) \{[$0-9, ]+\}, \{[$0-9, ]+\}, \$[0-9]+, 1, 1, 1, 0;$)");
  llvm::SmallVector<StringRef> groups;
  size_t n = 0;
  if (!pattern.match(text, &groups) || groups[1].getAsInteger(10, n) ||
      n % 8 != 0 || n > 256)
    return std::nullopt;
  return multiply(n, groups[2] == "f16.f16" ? fromF16 : fromBF16);
}

std::optional<Model> mlir::fp4::simulator::findHopperModel(StringRef name) {
  static const llvm::StringMap<Model> models = {
      {"@$2 mbarrier.init.shared::cta.b64 [$0], $1;",
       Model::perThread(initBarrier)},
      {"llvm.nvvm.fence.proxy.async.shared_cta", Model::perThread(fenceStores)},
      {"llvm.nvvm.stmatrix.sync.aligned.m8n8.x4.b16.p3",
       Model::perSubgroup(storeMatrices)},
      {"@$1 mbarrier.arrive.shared::cta.b64 _, [$0];",
       Model::perThread([](Thread &thread) {
         if (thread.get<bool>(1))
           arrive(thread, /*expectedBytes=*/0);
       })},
      {"llvm.nvvm.elect.sync", Model::perSubgroup(electLane)},
      {"@$2 mbarrier.arrive.expect_tx.shared::cta.b64 _, [$0], $1;",
       Model::perThread([](Thread &thread) {
         if (thread.get<bool>(2))
           arrive(thread, thread.get<uint32_t>(1));
       })},
      {"{ .reg .pred done; AGAIN: mbarrier.try_wait.parity.shared::cta.b64 "
       "done, "
       "[$0], $1; @!done bra.uni AGAIN; }",
       waitForParity()},
      {"@$4 cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes "
       "[$0], "
       "[$1], $2, [$3];",
       Model::perThread(copyBulk)},
      {fenceText,
       perWarpgroup([](Model::Threads threads, AsyncUnits::Warpgroup &unit) {
         unit.isFenced = true;
         passRegisters(threads);
       })},
      {"llvm.nvvm.wgmma.commit_group.sync.aligned",
       perWarpgroup([](Model::Threads, AsyncUnits::Warpgroup &unit) {
         unit.groups.push_back(std::exchange(unit.open, {}));
         unit.isFenced = false;
       })},
  };
  if (auto found = models.find(name); found != models.end())
    return found->second;
  StringRef rest = name;
  if (size_t pending = 0; rest.consume_front(waitPrefix) &&
                          !rest.consumeInteger(10, pending) && rest == ";")
    return waitForMultiplies(pending);
  return findMultiply(name);
}

//===----------------------------------------------------------------------===//
// Registers in flight
//===----------------------------------------------------------------------===//

static StringRef getAssembly(const llvm::Value *value) {
  const auto *call = llvm::dyn_cast<llvm::CallBase>(value);
  const auto *assembly =
      call ? llvm::dyn_cast<llvm::InlineAsm>(call->getCalledOperand())
           : nullptr;
  return assembly ? assembly->getAsmString() : "";
}

/// Whether `value` only renames the registers of its operands.
static bool isRenaming(const llvm::Value *value) {
  return llvm::isa<llvm::ExtractValueInst, llvm::InsertValueInst,
                   llvm::ExtractElementInst, llvm::InsertElementInst,
                   llvm::ShuffleVectorInst, llvm::BitCastInst, llvm::PHINode>(
      value);
}

const char *
mlir::fp4::simulator::checkWgmmaRegisters(const llvm::CallBase &call) {
  if (!getAssembly(&call).starts_with(multiplyPrefix))
    return nullptr;
  for (auto [index, argument] : llvm::enumerate(call.args())) {
    const auto *part = llvm::dyn_cast<llvm::ExtractValueInst>(argument.get());
    StringRef source = part ? getAssembly(part->getAggregateOperand()) : "";
    if (index != descriptorOperand && source != fenceText &&
        (index < firstSumOperand || !source.starts_with(multiplyPrefix)))
      return "a register of a wgmma is written after its wgmma.fence, or has "
             "none";
  }

  llvm::SetVector<const llvm::Value *> inFlight;
  inFlight.insert(&call);
  for (size_t index = 0; index < inFlight.size(); ++index)
    for (const llvm::User *user : inFlight[index]->users()) {
      StringRef text = getAssembly(user);
      if (isRenaming(user) || text == fenceText)
        inFlight.insert(user);
      else if (!text.starts_with(multiplyPrefix) &&
               !text.starts_with(waitPrefix))
        return "the sums of a wgmma are touched before a wgmma.wait_group";
    }
  return nullptr;
}
