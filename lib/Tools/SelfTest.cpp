//===- SelfTest.cpp - Checks each atom on a device ------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "SelfTest.h"

#include "CAPI/Internal.h"
#include "Compiler/Source.h"
#include "Dialect/IR/Schedule.h"
#include "Execution.h"
#include "Reference/RandomInputs.h"
#include "Reference/Reference.h"
#include "Tools.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::fp4;
using llvm::Error;
using llvm::formatv;

namespace {
struct Shape {
  int64_t n, m, k;
};

struct Case {
  /// Null for the default schedule.
  ScheduleAttr schedule;
  Formats formats;
  Shape shape;
};

/// A cell stays empty if its case fails before it.
struct Measurements {
  std::string error, bandwidth;
};
} // namespace

/// Uses a few subgroups and keeps a step in flight, as real schedules do.
static ScheduleAttr getSchedule(MLIRContext &context, AtomKind kind,
                                const Chip &chip) {
  Schedule schedule(getAtom(&context, kind, chip.getSubgroupSize()));
  if (chip.isHost())
    schedule.rows *= 16;
  else if (!schedule.epilogueInRegisters)
    schedule.kSubgroups = 4;
  schedule.prefetch = chip.isHost() ? 0 : 1;
  return schedule.toAttribute();
}

static SmallVector<Case> listCases(MLIRContext &context, const Chip &chip,
                                   bool simulate) {
  // The simulator is slow, and more rows would show it nothing new.
  auto getShape = [&](int64_t n, int64_t m, int64_t k) {
    return Shape{n, simulate ? m % 64 + 32 : m, k};
  };
  // The first fits no tile. The second makes the loop over K straight-line
  // code, which a back end is freest to rearrange.
  Shape ragged = getShape(3, 2051, 4128), round = getShape(4, 2880, 512);
  constexpr Format matrices[] = {Format::NVFP4, Format::MXFP4};

  SmallVector<Case> cases;
  for (const AtomInfo &atom : getAtoms()) {
    if (!chip.has(atom.kind))
      continue;
    ScheduleAttr schedule = getSchedule(context, atom.kind, chip);
    for (Format matrix : matrices) {
      size_t first = cases.size();
      for (Format vector : {matrix, Format::BF16, Format::F16, Format::F32})
        if (atom.vectors.contains(vector))
          cases.push_back({schedule, {matrix, vector}, ragged});
      if (first < cases.size())
        cases.push_back({schedule, cases[first].formats, round});
    }
  }
  for (Format matrix : matrices)
    for (Format vector : {matrix, Format::BF16})
      for (Shape shape : {getShape(1, 4096, 14336), getShape(16, 4096, 2048),
                          getShape(128, 1024, 1024)})
        cases.push_back({{}, {matrix, vector}, shape});
  return cases;
}

static std::string getSource(const Case &item) {
  auto [n, m, k] = item.shape;
  auto getOperand = [k = k](StringRef name, int64_t rows, Format format) {
    FormatInfo info = describe(format);
    std::string type = formatv("tensor<{0}x{1}x{2}>", rows, k,
                               info.isScaled() ? "f4E2M1FN" : info.name);
    if (!info.isScaled())
      return std::pair(formatv("%{0}: {1}", name, type).str(),
                       formatv("%{0} : {1}", name, type).str());
    std::string scales =
        formatv("tensor<{0}x{1}x{2}>", rows, k / info.blockSize,
                format == Format::NVFP4 ? "f8E4M3FN" : "f8E8M0FNU");
    return std::pair(
        formatv("%{0}: {1}, %s{0}: {2}", name, type, scales).str(),
        formatv("%{0}, %s{0} : {1}, {2}", name, type, scales).str());
  };
  auto [matrixArguments, matrix] = getOperand("a", m, item.formats.matrix);
  auto [vectorArguments, vector] = getOperand("x", n, item.formats.vector);
  return formatv(R"(
    func.func @f({0}, {1}) -> {2} {{
      %zero = arith.constant dense<0.0> : {2}
      %y = fp4.scaled_matvec matrix({3}) vector({4}) outs(%zero : {2}) {5} -> {2}
      return %y : {2}
    })",
                 matrixArguments, vectorArguments,
                 formatv("tensor<{0}x{1}xf32>", n, m), matrix, vector,
                 item.schedule
                     ? formatv("schedule({0})", Attribute(item.schedule)).str()
                     : "");
}

/// The largest error of `sums`, as a part of the one that is allowed.
static double getLargestError(const Array &sums, Type type,
                              ArrayRef<Interval> reference) {
  double largest = 0;
  for (auto [index, allowed] : llvm::enumerate(reference)) {
    double found =
        decodeElement(type, sums.getBits(static_cast<int64_t>(index)));
    if (std::isnan(found))
      return found;
    double radius = (allowed.high - allowed.low) / 2;
    if (double error = std::abs(found - allowed.low - radius); error > 0)
      largest = std::max(largest, error / radius);
  }
  return largest;
}

static Error runCase(const Case &item, const SelfTestOptions &options,
                     runtime::Device &device, Measurements &measurements) {
  CompiledFile file{"<self-test>", getSource(item)};
  fp4_module *module = nullptr;
  if (Error error = toError(
          compileScreened(file.text, file.name, options.targetName, &module)))
    return error;
  file.module.reset(module);
  const fp4_function &signature = *fp4_module_function(module, 0);
  fp4_entry entry = nullptr;
  if (Error error = toError(
          (options.simulate ? fp4_module_simulated_entry : fp4_module_entry)(
              module, signature.name, &entry)))
    return error;

  std::unique_ptr<Source> source;
  if (Error error = Source::parse(file.text, file.name).moveInto(source))
    return error;
  auto function =
      source->getModule().lookupSymbol<func::FuncOp>(signature.name);
  SmallVector<Array, 0> arguments;
  if (Error error = makeRandomInputs(function, signature).moveInto(arguments))
    return error;
  auto reference = evaluateReference(function, arguments);
  if (failed(reference))
    return source->takeError();

  Execution execution(device, options.simulate ? 0 : options.target.device,
                      signature, entry, arguments);
  if (Error error = execution.run())
    return error;
  measurements.error =
      formatv("{0:f4}", getLargestError(execution.getResults().front(),
                                        Float32Type::get(source->getContext()),
                                        reference->front()));
  if (Error error =
          compareWithReference(function, execution.getResults(), *reference))
    return error;
  // A CPU would take minutes to time the portable forms of a GPU's dots.
  if (options.simulate || (options.target.chip->isHost() && item.schedule))
    return Error::success();
  double seconds = 0;
  if (Error error = execution.measure().moveInto(seconds))
    return error;
  measurements.bandwidth = formatv(
      "{0:f1}", static_cast<double>(execution.getBytes()) / seconds / 1e9);
  return Error::success();
}

Error fp4::runSelfTest(const SelfTestOptions &options,
                       runtime::Device &device) {
  const Chip &chip = *options.target.chip;
  raw_ostream &os = llvm::outs();
  os << "fp4 " FP4_VERSION " for "
     << (chip.isHost() && options.targetName ? options.targetName : chip.name)
     << " on "
     << (options.simulate && !chip.isHost() ? "the simulator"
                                            : device.getName())
     << "; driver: " << device.getDriver()
     << "\nAn error of 1 is the most that is allowed.\n\n";
  auto printRow = [&](auto... cells) {
    os << formatv("| {0,-12} | {1,-6} | {2,-7} | {3,-16} | {4,6} | {5,7} | "
                  "{6,-6} |\n",
                  cells...);
    os.flush();
  };
  printRow("Atom", "Matrix", "Vectors", "N, M, K", "Error", "GB/s", "Result");
  printRow("---", "---", "---", "---", "---:", "---:", "---");

  MLIRContext context;
  context.loadDialect<FP4Dialect>();
  SmallVector<Case> cases = listCases(context, chip, options.simulate);
  SmallVector<std::string> failures;
  for (const Case &item : cases) {
    Measurements measurements;
    Error error = runCase(item, options, device, measurements);
    StringRef atom = item.schedule
                         ? stringifyAtomKind(item.schedule.getAtom().getKind())
                         : "(default)";
    StringRef matrix = describe(item.formats.matrix).name,
              vector = describe(item.formats.vector).name;
    std::string shape =
        formatv("{0}, {1}, {2}", item.shape.n, item.shape.m, item.shape.k);
    printRow(atom, matrix, vector, shape, measurements.error,
             measurements.bandwidth, error ? "FAILED" : "ok");
    if (error)
      failures.push_back(formatv("- {0}, {1} x {2}, {3}: {4}\n", atom, matrix,
                                 vector, shape, toString(std::move(error))));
  }
  os << "\n" << llvm::join(failures, "");
  if (!failures.empty())
    return llvm::createStringError(Twine(failures.size()) + " of " +
                                   Twine(cases.size()) + " cases failed");
  os << "All " << cases.size() << " cases passed.\n";
  return Error::success();
}
