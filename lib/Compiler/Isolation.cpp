//===- Isolation.cpp - Work that may crash --------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Isolation.h"

#include "llvm/ADT/SmallString.h"
#include "llvm/Support/Errno.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/raw_ostream.h"

#include <csignal>
#include <fcntl.h>
#include <fstream>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

using namespace llvm;

static void limitThisProcess(size_t inputBytes) {
  // The host's handlers would report a crash as their own.
  for (int signal : {SIGABRT, SIGALRM, SIGBUS, SIGFPE, SIGILL, SIGSEGV})
    std::signal(signal, SIG_DFL);
  dup2(open("/dev/null", O_WRONLY), STDERR_FILENO);
  alarm(30 + (inputBytes >> 20));

  rlim_t pages = 0;
  std::ifstream("/proc/self/statm") >> pages;
  rlim_t bytes = pages * getpagesize() + (rlim_t{1} << 30) + 256 * inputBytes;
  rlimit memory{bytes, bytes}, none{0, 0};
  if (pages != 0)
    setrlimit(RLIMIT_AS, &memory);
  setrlimit(RLIMIT_CORE, &none);
}

std::optional<std::string>
mlir::fp4::runIsolated(size_t inputBytes, function_ref<std::string()> work) {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0)
    return std::nullopt;
  pid_t child = fork();
  if (child == 0) {
    limitThisProcess(inputBytes);
    std::string result = work();
    // The host may reap its children itself, so a length shows success.
    raw_fd_ostream os(ends[1], /*shouldClose=*/false, /*unbuffered=*/true);
    os << result.size() << ' ' << result;
    _exit(0);
  }
  close(ends[1]);
  SmallString<0> output;
  consumeError(sys::fs::readNativeFileToEOF(ends[0], output));
  close(ends[0]);
  if (child > 0)
    sys::RetryAfterSignal(-1, waitpid, child, nullptr, 0);

  auto [length, result] = output.str().split(' ');
  if (length != std::to_string(result.size()))
    return std::nullopt;
  return result.str();
}
