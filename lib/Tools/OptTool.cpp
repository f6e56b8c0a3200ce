//===- OptTool.cpp - The driver of fp4-opt --------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Tools.h"

#include "Compiler/Screening.h"
#include "fp4/Pipelines/Pipeline.h"
#include "mlir/Support/FileUtilities.h"
#include "mlir/Tools/mlir-opt/MlirOptMain.h"
#include "llvm/Support/InitLLVM.h"
#include "llvm/Support/ToolOutputFile.h"

using namespace mlir;

/// As upstream's driver, except that it screens its input.
static LogicalResult run(int argc, char **argv, DialectRegistry &registry) {
  auto [inputName, outputName] = registerAndParseCLIOptions(
      argc, argv, "fp4 optimizer driver\n", registry);
  auto config = MlirOptMainConfig::createFromCLOptions();
  if (config.shouldShowDialects() || config.shouldListPasses())
    return MlirOptMain(argc, argv, inputName, outputName, registry);

  llvm::InitLLVM llvm(argc, argv);
  std::string error;
  auto input = openInputFile(inputName, &error);
  auto output = input ? openOutputFile(outputName, &error) : nullptr;
  if (!output) {
    llvm::errs() << "error: " << error << "\n";
    return failure();
  }
  std::string name = input->getBufferIdentifier().str();
  llvm::Expected<std::string> text = fp4::screenInFork(
      input->getBuffer(), name, registry,
      {config.shouldAllowUnregisteredDialects() ||
           !config.getIrdlFile().empty(),
       !config.shouldUseExplicitModule(), config.shouldVerifyOnParsing(),
       config.inputSplitMarker()});
  if (!text) {
    llvm::errs() << llvm::toString(text.takeError()) << "\n";
    return failure();
  }
  input = llvm::MemoryBuffer::getMemBuffer(*text, name);
  if (failed(MlirOptMain(output->os(), std::move(input), registry, config)))
    return failure();
  output->keep();
  return success();
}

int fp4::optMain(int argc, char **argv, DialectRegistry &registry) {
  registerPasses();
  registerDialects(registry);
  return asMainReturnCode(run(argc, argv, registry));
}
