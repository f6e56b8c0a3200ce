//===- Workgroup.cpp - Threads as fibers ----------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Workgroup.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/Sequence.h"

using namespace mlir::fp4::simulator;

static thread_local Workgroup *running = nullptr;

// NOLINTBEGIN(performance-no-int-to-ptr): the device's addresses are the
// host's.
void Thread::load(void *to, uintptr_t address, size_t bytes, size_t alignment) {
  if (workgroup->check(*this, address, bytes, alignment, Access::Read))
    std::memcpy(to, reinterpret_cast<const void *>(address), bytes);
}

void Thread::store(uintptr_t address, const void *from, size_t bytes,
                   size_t alignment) {
  if (workgroup->check(*this, address, bytes, alignment, Access::Write))
    std::memcpy(reinterpret_cast<void *>(address), from, bytes);
}
// NOLINTEND(performance-no-int-to-ptr)

PendingLoad &Thread::startLoad(uintptr_t destination, size_t bytes) {
  workgroup->check(*this, destination, bytes, bytes, Access::Claim);
  return pendingLoads.emplace_back(PendingLoad{destination, bytes, {}});
}

void Thread::landLoads(size_t pending) {
  for (; pendingLoads.size() > pending; pendingLoads.pop_front()) {
    const PendingLoad &load = pendingLoads.front();
    store(load.destination, &load.data, load.bytes, load.bytes);
  }
}

Model Model::subgroupBarrier() {
  return perSubgroup([](Threads lanes) {
    lanes.front().workgroup->passSubgroupBarrier(lanes.front());
  });
}

void Thread::fail(const std::string &message) {
  workgroup->fail(*this, message);
}

Workgroup::Workgroup(Memory &memory, int64_t size, int64_t subgroupSize)
    : memory(memory), subgroupSize(subgroupSize), threads(size), fibers(size) {
  for (auto [id, thread, fiber] : llvm::enumerate(threads, fibers)) {
    thread.workgroup = this;
    thread.id = id;
    thread.lane = id % subgroupSize;
    // Left uninitialized, so that untouched pages cost nothing.
    fiber.stack.reset(new std::array<char, stackBytes>);
    getcontext(&fiber.context);
  }
}

void Workgroup::fail(const Thread &thread, const std::string &message) {
  if (fault.empty())
    fault = "thread " + std::to_string(thread.id) + ": " + message;
}

bool Workgroup::check(const Thread &thread, uintptr_t address, size_t bytes,
                      size_t alignment, Access::Kind kind) {
  if (address - reinterpret_cast<uintptr_t>(fibers[thread.id].stack.get()) <
      stackBytes)
    return true;
  std::string error =
      memory.check({address, bytes, alignment, kind,
                    static_cast<int>(thread.id), getSubgroup(thread)});
  if (!error.empty())
    fail(thread, error);
  return error.empty();
}

void Workgroup::yield() { swapcontext(&fibers[current].context, &scheduler); }

void Workgroup::enter() {
  running->kernel(running->arguments, 0);
  running->fibers[running->current].hasEnded = true;
}

void Workgroup::callModel(const Model *site, Slot *slots, size_t numOperands) {
  Workgroup &self = *running;
  Thread &thread = self.threads[self.current];
  thread.slots = slots;
  thread.numOperands = numOperands;
  while (site->isReady && !site->isReady(thread)) {
    self.fibers[self.current].waitsAt = site;
    self.yield();
  }
  if (site->scope == Model::Scope::Thread)
    site->run(thread);
  else
    self.fibers[self.current].waitsAt = site;
  if (site->scope != Model::Scope::Thread || !self.fault.empty())
    self.yield();
}

void Workgroup::checkAccess(uintptr_t address, size_t bytes, size_t alignment,
                            size_t kind) {
  if (!running->check(running->threads[running->current], address, bytes,
                      alignment, static_cast<Access::Kind>(kind)))
    running->yield();
}

bool Workgroup::release(size_t first, size_t count, Model::Scope scope) {
  auto group = llvm::MutableArrayRef(fibers).slice(first, count);
  const Model *site = group.front().waitsAt;
  if (!site || site->scope != scope ||
      !llvm::all_of(group,
                    [&](const Fiber &fiber) { return fiber.waitsAt == site; }))
    return false;
  site->run(llvm::MutableArrayRef(threads).slice(first, count));
  for (Fiber &fiber : group)
    fiber.waitsAt = nullptr;
  return true;
}

bool Workgroup::advance(size_t first) {
  size_t count = std::min(subgroupSize, threads.size() - first);
  bool hasRun = false;
  do {
    for (current = first; current < first + count && fault.empty(); ++current) {
      Fiber &fiber = fibers[current];
      if (fiber.waitsAt && fiber.waitsAt->isReady &&
          fiber.waitsAt->isReady(threads[current]))
        fiber.waitsAt = nullptr;
      if (fiber.waitsAt || fiber.hasEnded)
        continue;
      swapcontext(&scheduler, &fiber.context);
      hasRun = true;
    }
  } while (fault.empty() && count == subgroupSize &&
           release(first, count, Model::Scope::Subgroup));
  return hasRun;
}

void Workgroup::reportDeadlock() {
  // Blame the narrowest wait, since the wider ones wait for it.
  static constexpr std::pair<Model::Scope, const char *> faults[] = {
      {Model::Scope::Thread,
       "deadlock: it waits for a phase of an mbarrier that never completes"},
      {Model::Scope::Subgroup,
       "divergent shuffle or matrix instruction: some lanes never reach it"},
      {Model::Scope::Warpgroup,
       "divergent wgmma: some warps of the warpgroup never reach it"},
      {Model::Scope::Workgroup,
       "divergent barrier: some threads of the workgroup never reach it"}};
  for (auto [scope, message] : faults)
    for (auto [thread, fiber] : llvm::zip_equal(threads, fibers))
      if (fiber.waitsAt && fiber.waitsAt->scope == scope)
        return fail(thread, message);
}

bool Workgroup::run(runtime::HostKernel entry, void **values, int64_t index) {
  running = this;
  kernel = entry;
  arguments = values;
  memory.startWorkgroup(threads.size());
  asyncUnits = {};
  for (auto [thread, fiber] : llvm::zip_equal(threads, fibers)) {
    thread.workgroupId = index;
    thread.pendingLoads.clear();
    thread.loadGroups.clear();
    fiber.waitsAt = nullptr;
    fiber.hasEnded = false;
    fiber.context.uc_stack = {fiber.stack.get(), 0, stackBytes};
    fiber.context.uc_link = &scheduler;
    makecontext(&fiber.context, enter, 0);
  }

  do {
    memory.passBarrier();
    // Each warpgroup runs as far ahead of the others as it can.
    size_t warpgroup = 4 * subgroupSize;
    for (bool hasRun = true; std::exchange(hasRun, false);)
      for (size_t group = 0; group < threads.size(); group += warpgroup) {
        size_t end = std::min(group + warpgroup, threads.size());
        do {
          for (size_t first = group; first < end; first += subgroupSize)
            hasRun |= advance(first);
        } while (fault.empty() && end - group == warpgroup &&
                 release(group, warpgroup, Model::Scope::Warpgroup));
      }
  } while (fault.empty() &&
           release(0, threads.size(), Model::Scope::Workgroup));
  reportDeadlock();
  if (const char *unfinished = asyncUnits.findUnfinished())
    fail(threads.front(), unfinished);
  return fault.empty();
}
