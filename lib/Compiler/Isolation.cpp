//===- Isolation.cpp - Work that may crash or hang ------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// The two processes share one file in memory, and not pipes, which a fork by
// another of the host's threads would hold open. The file's last byte says how
// far the work got, since the host may reap its children before we can.
//
//===----------------------------------------------------------------------===//

#include "Isolation.h"

#include "llvm/ADT/ScopeExit.h"
#include "llvm/ADT/SmallString.h"
#include "llvm/Support/Errno.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/Signals.h"
#include "llvm/Support/raw_ostream.h"
#include "llvm/Support/thread.h"

#include <csignal>
#include <dlfcn.h>
#include <fcntl.h>
#include <fstream>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

using namespace llvm;
using namespace mlir::fp4;

static Outcome readState(int file) {
  SmallString<0> bytes;
  lseek(file, 0, SEEK_SET);
  if (errorToBool(sys::fs::readNativeFileToEOF(file, bytes)) || bytes.empty())
    return {Outcome::Died, ""};
  return {static_cast<Outcome::Kind>(bytes.back()),
          bytes.str().drop_back().str()};
}

/// Until all of `text` is there, the last byte is zero.
static bool writeState(int file, Outcome::Kind kind, StringRef text) {
  if (ftruncate(file, 0) != 0 || ftruncate(file, text.size() + 1) != 0)
    return false;
  raw_fd_ostream os(file, /*shouldClose=*/false, /*unbuffered=*/true);
  os.seek(0);
  os << text << static_cast<char>(kind);
  bool isWritten = !os.has_error();
  os.clear_error();
  return isWritten;
}

/// Whether this is the other process.
static bool isServing = false;

void mlir::fp4::setLastWords(StringRef words) {
  if (isServing)
    writeState(STDIN_FILENO, Outcome::Died, words);
}

static void addStackToLastWords(int signal) {
  // This allocates, and the crash may have left the heap locked.
  alarm(10);
  constexpr int maxFrames = 24;
  std::string words = readState(STDIN_FILENO).reply;
  raw_string_ostream os(words);
  os << "\nnote: " << strsignal(signal) << ", with this stack:\n";
  sys::PrintStackTrace(os, maxFrames);
  setLastWords(StringRef(words).rtrim());
  _exit(1);
}

/// For the calling thread. The host's handlers would report a crash as their
/// own, and LLVM's would remove the host's output files.
static void reportCrashes() {
  // A sanitizer's report says more.
  if (LLVM_ADDRESS_SANITIZER_BUILD)
    return;
  dup2(open("/dev/null", O_WRONLY), STDERR_FILENO);
  // The thread's own stack may be what ran out.
  static std::array<char, 256 << 10> spare;
  stack_t stack{spare.data(), 0, spare.size()};
  sigaltstack(&stack, nullptr);
  struct sigaction action = {};
  action.sa_handler = addStackToLastWords;
  action.sa_flags = SA_ONSTACK | SA_RESETHAND;
  for (int signal : {SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGTRAP})
    sigaction(signal, &action, nullptr);
}

static void limitThisProcess(size_t requestBytes) {
  // Processor time, which a busy machine does not stretch. The alarm is for a
  // fork that waits on a lock.
  rlim_t seconds = 10 + (requestBytes >> 19), pages = 0;
  std::signal(SIGALRM, SIG_DFL);
  alarm(30 * seconds);
  std::ifstream("/proc/self/statm") >> pages;
  rlim_t bytes = pages * getpagesize() + (rlim_t{1} << 30) + 256 * requestBytes;
  rlimit time{seconds, seconds}, memory{bytes, bytes}, none{0, 0};
  if (pages != 0)
    setrlimit(RLIMIT_AS, &memory);
  setrlimit(RLIMIT_CPU, &time);
  setrlimit(RLIMIT_CORE, &none);
}

void mlir::fp4::serveRequest(IsolatedWork work) {
  std::string request = readState(STDIN_FILENO).reply;
  isServing = true;
  setLastWords("");
  limitThisProcess(request.size());
  constexpr std::optional<unsigned> stackBytes = 2 << 20;
  llvm::thread(stackBytes, [&] {
    reportCrashes();
    writeState(STDIN_FILENO, Outcome::Replied, work(request));
  }).join();
  _exit(0);
}

/// `start` gives the process that serves the file, or else a negative number.
static Outcome exchange(StringRef request, function_ref<pid_t(int)> start) {
  int file = memfd_create("fp4", MFD_CLOEXEC);
  if (file < 0)
    return {Outcome::NotStarted, ""};
  scope_exit closeFile([&] { close(file); });
  pid_t child =
      writeState(file, Outcome::NotStarted, request) ? start(file) : -1;
  if (child < 0)
    return {Outcome::NotStarted, ""};
  sys::RetryAfterSignal(-1, waitpid, child, nullptr, 0);
  return readState(file);
}

Outcome mlir::fp4::runInFork(StringRef request, IsolatedWork work) {
  return exchange(request, [&](int file) {
    pid_t child = fork();
    if (child == 0) {
      dup2(file, STDIN_FILENO);
      serveRequest(work);
    }
    return child;
  });
}

Outcome mlir::fp4::runInHelper(StringRef request, const char *symbol) {
  // A relative path may no longer lead to the library.
  Dl_info self;
  SmallString<256> library;
  if (!dladdr(reinterpret_cast<void *>(&readState), &self) ||
      !sys::path::is_absolute(self.dli_fname) ||
      sys::fs::real_path(self.dli_fname, library))
    return {Outcome::NotStarted, ""};
  SmallString<256> helper = sys::path::parent_path(library);
  sys::path::append(helper, "fp4-helper");

  return exchange(request, [&](int file) {
    std::array<const char *, 4> arguments = {helper.c_str(), library.c_str(),
                                             symbol, nullptr};
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, file, STDIN_FILENO);
    pid_t child = 0;
    int error = posix_spawn(&child, arguments[0], &actions, nullptr,
                            const_cast<char **>(arguments.data()), environ);
    posix_spawn_file_actions_destroy(&actions);
    return error ? -1 : child;
  });
}
