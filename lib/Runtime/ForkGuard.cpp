//===- ForkGuard.cpp - Work that a fork must not interrupt ----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "ForkGuard.h"

#include <pthread.h>

using mlir::fp4::runtime::ForkGuard;

/// Guards share the lock, and a fork takes it alone. It goes before new guards,
/// which might otherwise keep it waiting for ever.
static constexpr pthread_rwlock_t unlocked =
    PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
static pthread_rwlock_t lock = unlocked;
static thread_local int depth = 0;

[[maybe_unused]] static const int registered = pthread_atfork(
    [] { pthread_rwlock_wrlock(&lock); }, [] { pthread_rwlock_unlock(&lock); },
    [] { lock = unlocked; });

ForkGuard::ForkGuard() {
  if (depth++ == 0)
    pthread_rwlock_rdlock(&lock);
}

ForkGuard::~ForkGuard() {
  if (--depth == 0)
    pthread_rwlock_unlock(&lock);
}
