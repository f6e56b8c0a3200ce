//===- ThreadPool.cpp - Workgroups on the host's cores --------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "ThreadPool.h"

#include "ForkGuard.h"

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <cstdlib>
#include <mutex>
#include <pthread.h>
#include <sched.h>

using namespace mlir::fp4;

int runtime::getNumThreads() {
  ForkGuard guard;
  static const int count = [] {
    const char *requested = std::getenv("FP4_NUM_THREADS");
    if (long number = requested ? std::strtol(requested, nullptr, 10) : 0;
        number > 0)
      return static_cast<int>(std::min(number, 1024L));
    cpu_set_t cores;
    return sched_getaffinity(0, sizeof(cores), &cores) == 0 ? CPU_COUNT(&cores)
                                                            : 1;
  }();
  return count;
}

namespace {
struct Job {
  /// Takes iterations until none is left.
  void drain() {
    for (int64_t index = next++; index < count; index = next++)
      body(index);
  }

  int64_t count;
  const std::function<void(int64_t)> &body;
  std::atomic<int64_t> next{0};
  int helpers = 0;
};

/// Helpers for the calling thread, which works too. They join the newest job,
/// so a caller never waits for another's.
class ThreadPool {
public:
  ThreadPool() {
    // A helper that cannot be started only makes jobs slower.
    for (int index = 1; index < runtime::getNumThreads(); ++index)
      if (pthread_t thread; pthread_create(&thread, nullptr, help, this) == 0)
        pthread_detach(thread);
  }

  void run(Job &job) {
    std::unique_lock lock(mutex);
    current = &job;
    lock.unlock();
    posted.notify_all();
    job.drain();
    lock.lock();
    retire(job);
    finished.wait(lock, [&] { return job.helpers == 0; });
  }

private:
  void retire(Job &job) {
    if (current == &job)
      current = nullptr;
  }

  static void *help(void *argument) {
    auto &pool = *static_cast<ThreadPool *>(argument);
    std::unique_lock lock(pool.mutex);
    while (true) {
      pool.posted.wait(lock, [&] { return pool.current != nullptr; });
      Job &job = *pool.current;
      ++job.helpers;
      lock.unlock();
      job.drain();
      lock.lock();
      pool.retire(job);
      if (--job.helpers == 0)
        pool.finished.notify_all();
    }
  }

  std::mutex mutex;
  std::condition_variable posted, finished;
  Job *current = nullptr;
};
} // namespace

/// Never destroyed, as its threads outlive `main`. A forked child has none of
/// them, and starts its own.
static ThreadPool *pool = nullptr;
[[maybe_unused]] static const int registered =
    pthread_atfork(nullptr, nullptr, [] { pool = nullptr; });

static ThreadPool &getPool() {
  runtime::ForkGuard guard;
  static std::mutex mutex;
  std::scoped_lock lock(mutex);
  if (!pool)
    pool = new ThreadPool;
  return *pool;
}

void runtime::parallelFor(int64_t count,
                          const std::function<void(int64_t)> &body) {
  Job job{count, body};
  if (count > 1)
    getPool().run(job);
  else
    job.drain();
}
