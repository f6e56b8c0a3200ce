//===- Assemble.cpp - The last step to a GPU's binary ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Assemble.h"

#include "lld/Common/Driver.h"
#include "llvm/Support/FileUtilities.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/Process.h"
#include "llvm/Support/Program.h"

#include <mutex>

LLD_HAS_DRIVER(elf)

using namespace llvm;

namespace {
struct TemporaryFile {
  Error create(StringRef contents = "") {
    if (std::error_code error =
            sys::fs::createTemporaryFile("fp4", "tmp", path))
      return createFileError("a temporary file", error);
    remover.setFile(path);
    return writeToOutput(path, [&](raw_ostream &os) {
      os << contents;
      return Error::success();
    });
  }

  Expected<std::string> read() const {
    auto file = MemoryBuffer::getFile(path);
    if (!file)
      return createFileError(path, file.getError());
    return (*file)->getBuffer().str();
  }

  SmallString<128> path;
  FileRemover remover;
};
} // namespace

static ErrorOr<std::string> findPtxas() {
  for (const char *variable : {"CUDA_HOME", "CUDA_PATH"})
    if (std::optional<std::string> root = sys::Process::GetEnv(variable))
      if (auto path = sys::findProgramByName("ptxas", {*root + "/bin"}))
        return path;
  if (auto path = sys::findProgramByName("ptxas"))
    return path;
  return sys::findProgramByName("ptxas", {"/usr/local/cuda/bin"});
}

Expected<std::string> mlir::fp4::assemblePTX(StringRef ptx, const Chip &chip) {
  ErrorOr<std::string> ptxas = findPtxas();
  if (!ptxas)
    return createStringError("a cubin needs ptxas, which is not in CUDA_HOME, "
                             "CUDA_PATH, PATH or /usr/local/cuda");
  TemporaryFile input, output, log;
  if (Error error = joinErrors(input.create(ptx),
                               joinErrors(output.create(), log.create())))
    return error;
  if (sys::ExecuteAndWait(
          *ptxas,
          {"ptxas", "--gpu-name", chip.name, input.path, "-o", output.path},
          std::nullopt, {StringRef(), log.path.str(), log.path.str()}) == 0)
    return output.read();
  Expected<std::string> messages = log.read();
  return messages ? createStringError(*ptxas + " failed: " + *messages)
                  : messages.takeError();
}

Expected<std::string> mlir::fp4::linkCodeObject(StringRef object) {
  TemporaryFile input, output;
  if (Error error = joinErrors(input.create(object), output.create()))
    return error;
  // The linker keeps its state in globals.
  static std::mutex mutex;
  std::scoped_lock lock(mutex);
  std::string messages;
  raw_string_ostream log(messages);
  lld::Result result =
      lld::lldMain({"ld.lld", "-shared", "--threads=1", input.path.c_str(),
                    "-o", output.path.c_str()},
                   log, log, {{lld::Gnu, &lld::elf::link}});
  if (result.retCode != 0)
    return createStringError("the code object could not be linked: " +
                             messages);
  return output.read();
}
