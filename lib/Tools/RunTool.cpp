//===- RunTool.cpp - fp4-run ----------------------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Backend/Embed.h"
#include "Compiler/Source.h"
#include "Execution.h"
#include "Reference/RandomInputs.h"
#include "Reference/Reference.h"
#include "SelfTest.h"
#include "Target/Chip.h"
#include "Tools.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::fp4;
using llvm::createStringError;
using llvm::Error;
using llvm::Expected;
namespace cl = llvm::cl;

namespace {
/// Kept apart from the flags, which linking a code object resets.
struct Options {
  std::string source, entry, target;
  std::vector<std::string> inputs, outputs;
  bool simulate, check, benchmark, relaxed;

  const char *getTargetName() const {
    return target.empty() ? nullptr : target.c_str();
  }
};
} // namespace

static Expected<const fp4_function &> findFunction(fp4_module *module,
                                                   StringRef name) {
  SmallVector<StringRef> names;
  while (const fp4_function *function =
             fp4_module_function(module, names.size())) {
    if (function->name == name)
      return *function;
    names.push_back(function->name);
  }
  if (name.empty() && names.size() == 1)
    return *fp4_module_function(module, 0);
  return createStringError("expected --entry to be one of " +
                           llvm::join(names, ", ") + "; found " +
                           (name.empty() ? "none" : "'" + name + "'"));
}

static Expected<runtime::Device &> findDevice(const Chip &chip, bool simulate,
                                              int ordinal) {
  runtime::Device *device = nullptr;
  if (runtime::getDevice(getPlatform(simulate ? Backend::Host : chip.backend),
                         simulate ? 0 : ordinal, device))
    return createStringError("cannot run " + chip.name +
                             " here: " + fp4_last_error() +
                             "; --simulate runs it on the CPU");
  if (!simulate && !chip.isHost() &&
      !runsOnVersion(chip, {device->getComputeCapability() / 10,
                            device->getComputeCapability() % 10}))
    return createStringError("expected a device that runs " + chip.name +
                             ", found " + device->getName());
  return *device;
}

static Error checkCount(StringRef flag, int64_t expected, size_t found) {
  if (expected == static_cast<int64_t>(found))
    return Error::success();
  return createStringError("expected " + Twine(expected) + " " + flag +
                           " files, found " + Twine(found));
}

static Expected<SmallVector<Array, 0>>
getInputs(const Options &options, func::FuncOp raised, func::FuncOp written,
          const fp4_function &signature) {
  if (options.inputs.empty() && (options.check || options.benchmark))
    return makeRandomInputs(raised, signature, written);
  if (Error error =
          checkCount("--input", signature.num_arguments, options.inputs.size()))
    return error;
  SmallVector<Array, 0> arrays;
  for (auto [index, path] : llvm::enumerate(options.inputs))
    if (Error error = readNpy(path, signature.types[index])
                          .moveInto(arrays.emplace_back()))
      return error;
  return arrays;
}

static Error check(Source &source, func::FuncOp function,
                   ArrayRef<Array> arguments, ArrayRef<Array> results,
                   bool relaxed) {
  auto reference = evaluateReference(function, arguments, relaxed);
  if (failed(reference))
    return source.takeError();
  if (Error error = compareWithReference(function, results, *reference))
    return error;
  size_t total = 0;
  for (const std::vector<Interval> &allowed : *reference)
    total += allowed.size();
  llvm::outs() << "check passed: " << total
               << " values match the float64 reference\n";
  return Error::success();
}

static Error benchmark(Execution &execution) {
  Expected<double> seconds = execution.measure();
  if (!seconds)
    return seconds.takeError();
  llvm::outs() << llvm::formatv(
      "{0:f2} us a call, {1:f1} GB/s\n", *seconds * 1e6,
      static_cast<double>(execution.getBytes()) / *seconds / 1e9);
  return Error::success();
}

static Error run(const Options &options) {
  if (options.simulate && options.benchmark)
    return createStringError(
        "expected a device for --benchmark, found --simulate");
  Expected<CompiledFile> file =
      CompiledFile::open(options.source, options.target, options.relaxed);
  if (!file)
    return file.takeError();
  fp4_module *module = file->module.get();
  Expected<const fp4_function &> signature =
      findFunction(module, options.entry);
  if (!signature)
    return signature.takeError();
  if (!options.outputs.empty())
    if (Error error = checkCount("--output", signature->num_results,
                                 options.outputs.size()))
      return error;
  const Chip &chip = *lookupChip(fp4_module_target(module));
  Target target;
  if (Error error = toError(findTarget(options.getTargetName(), target)))
    return error;
  Expected<runtime::Device &> device =
      findDevice(chip, options.simulate, target.device);
  if (!device)
    return device.takeError();
  fp4_entry entry = nullptr;
  if (Error error = toError(
          (options.simulate ? fp4_module_simulated_entry : fp4_module_entry)(
              module, signature->name, &entry)))
    return error;

  // The reference reads the IR as it was written. Its products say what random
  // inputs are.
  auto source = Source::parse(file->text, file->name);
  if (!source)
    return source.takeError();
  OwningOpRef<ModuleOp> written = (*source)->getModule().clone();
  (*source)->raise(options.relaxed);
  auto function = written->lookupSymbol<func::FuncOp>(signature->name);
  auto raised =
      (*source)->getModule().lookupSymbol<func::FuncOp>(signature->name);
  if (!function && (options.check || options.benchmark))
    return createStringError(
        "expected a function on tensors to check or time, found lowered IR");
  Expected<SmallVector<Array, 0>> arguments =
      getInputs(options, raised, function, *signature);
  if (!arguments)
    return arguments.takeError();

  llvm::outs() << "running @" << signature->name << " for " << chip.name
               << " on "
               << (options.simulate && !chip.isHost() ? "the simulator"
                                                      : device->getName())
               << "\n";
  Execution execution(*device, options.simulate ? 0 : target.device, *signature,
                      entry, *arguments);
  if (Error error = execution.run())
    return error;
  for (auto [path, result] : llvm::zip(options.outputs, execution.getResults()))
    if (Error error = writeNpy(path, result))
      return error;
  if (options.check)
    if (Error error = check(**source, function, *arguments,
                            execution.getResults(), options.relaxed))
      return error;
  return options.benchmark ? benchmark(execution) : Error::success();
}

static Error selfTest(const Options &options) {
  if (options.source != "-" || !options.entry.empty() ||
      !options.inputs.empty() || !options.outputs.empty())
    return createStringError("expected only --target and --simulate with "
                             "--self-test, found a file or --entry");
  SelfTestOptions test{options.getTargetName(), {}, options.simulate};
  if (Error error = toError(findTarget(test.targetName, test.target)))
    return error;
  Expected<runtime::Device &> device =
      findDevice(*test.target.chip, options.simulate, test.target.device);
  return device ? runSelfTest(test, *device) : device.takeError();
}

int fp4::runMain(int argc, char **argv) {
  static cl::OptionCategory category("fp4-run options");
  cl::cat inCategory(category);
  static cl::opt<std::string> source(cl::Positional, cl::desc("<input.mlir>"),
                                     cl::init("-"), inCategory);
  static cl::opt<std::string> entry(
      "entry", cl::desc("The function, if there are several"), inCategory);
  static cl::opt<std::string> target(
      "target", cl::desc("The chip (default: the best device present)"),
      inCategory);
  static cl::list<std::string> inputs(
      "input", cl::desc("A .npy file for each argument (default: random)"),
      inCategory);
  static cl::list<std::string> outputs(
      "output", cl::desc("A .npy file for each result"), inCategory);
  static cl::opt<bool> simulate(
      "simulate", cl::desc("Run a GPU's kernels on the CPU"), inCategory);
  static cl::opt<bool> check(
      "check", cl::desc("Compare with a float64 reference"), inCategory);
  static cl::opt<bool> relaxed(
      "relaxed", cl::desc("Also raise products that round more than ours"),
      inCategory);
  static cl::opt<bool> benchmark(
      "benchmark", cl::desc("Time a call, with cold caches"), inCategory);
  static cl::opt<bool> isSelfTest(
      "self-test",
      cl::desc("Check each atom of the device, and print a report"),
      inCategory);
  return runTool(argc, argv, category, "Compiles and runs fp4 IR\n", [] {
    return (isSelfTest ? selfTest
                       : run)({source, entry, target, inputs, outputs, simulate,
                               check, benchmark, relaxed});
  });
}
