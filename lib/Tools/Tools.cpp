//===- Tools.cpp - What the commands share --------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Tools.h"

#include "CAPI/Internal.h"
#include "Compiler/Screening.h"
#include "Compiler/Source.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/WithColor.h"

using namespace llvm;
using mlir::fp4::CompiledFile;

Error mlir::fp4::toError(fp4_status status) {
  return status == FP4_SUCCESS ? Error::success()
                               : createStringError(Twine(fp4_last_error()));
}

Error mlir::fp4::writeFile(StringRef path, ArrayRef<StringRef> pieces) {
  std::error_code error;
  raw_fd_ostream os(path, error);
  if (error)
    return createFileError(path, error);
  for (StringRef piece : pieces)
    os << piece;
  if (path == "-")
    os.flush();
  else
    os.close();
  error = os.error();
  os.clear_error();
  return error ? createFileError(path, error) : Error::success();
}

Expected<CompiledFile> CompiledFile::open(const std::string &path,
                                          const std::string &target,
                                          bool relaxed) {
  auto input = MemoryBuffer::getFileOrSTDIN(path);
  if (!input)
    return createFileError(path, input.getError());
  CompiledFile file;
  file.name = (*input)->getBufferIdentifier();
  if (Error error =
          screenInFork((*input)->getBuffer(), file.name, Source::makeRegistry())
              .moveInto(file.text))
    return error;
  fp4_module *module = nullptr;
  if (Error error = toError(compileScreened(
          file.text, file.name, target.empty() ? nullptr : target.c_str(),
          &module, relaxed)))
    return error;
  file.module.reset(module);
  return file;
}

/// LLVM would let the last of a repeated flag win.
static Error checkRepeats(const cl::OptionCategory &category) {
  for (const auto &[name, option] : cl::getRegisteredOptions())
    if (is_contained(option->Categories, &category) &&
        option->getNumOccurrencesFlag() == cl::Optional &&
        option->getNumOccurrences() > 1)
      return createStringError(
          "expected " + Twine(name.size() == 1 ? "-" : "--") + name +
          " once, found it " + Twine(option->getNumOccurrences()) + " times");
  return Error::success();
}

int mlir::fp4::runTool(int argc, char **argv, cl::OptionCategory &options,
                       StringRef overview, function_ref<Error()> body) {
  cl::HideUnrelatedOptions(options);
  cl::SetVersionPrinter([](raw_ostream &os) { os << "fp4 " FP4_VERSION "\n"; });
  if (!cl::ParseCommandLineOptions(argc, argv, overview, &errs()))
    return 1;
  Error error = checkRepeats(options);
  if (!error)
    error = body();
  outs().flush();
  if (!error && outs().has_error())
    error = createFileError("<stdout>", outs().error());
  outs().clear_error();
  if (!error)
    return 0;
  // A diagnostic about the IR starts with its own location and severity.
  std::string message = llvm::toString(std::move(error));
  if (!StringRef(message).contains("error: "))
    WithColor::error(errs(), sys::path::filename(argv[0]));
  errs() << message << "\n";
  return 1;
}
