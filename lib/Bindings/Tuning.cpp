//===- Tuning.cpp - What the tuner needs of the compiler ------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Tuning.h"

#include "Compiler/Signature.h"
#include "Compiler/Source.h"
#include "Neighbours.h"
#include "Pipelines/Stages.h"
#include "Reference/RandomInputs.h"
#include "Reference/Reference.h"
#include "Tools/Execution.h"
#include "Transforms/Schedule/Passes.h"
#include "fp4/Dialect/IR/FP4.h"
#include "mlir/AsmParser/AsmParser.h"
#include "mlir/Pass/PassManager.h"

using namespace mlir;
using namespace mlir::fp4;
using llvm::createStringError;
using llvm::Error;
using llvm::Expected;

static constexpr StringLiteral sourceName = "<source>";

static SmallVector<ScaledMatvecOp> getProducts(ModuleOp module) {
  SmallVector<ScaledMatvecOp> products;
  module.walk([&](ScaledMatvecOp op) { products.push_back(op); });
  return products;
}

static LogicalResult selectSchedules(ModuleOp module, const Target &target,
                                     bool afterFusion) {
  PassManager passes(module.getContext());
  if (afterFusion)
    buildFusionPipeline(passes, /*standalone=*/true);
  passes.addPass(createSelectSchedulePass(
      {target.chip->name.str(), target.multiprocessors}));
  return passes.run(module);
}

/// Gives the products the schedules that the pipeline would. Those depend on
/// fusion, so they are chosen on a copy. A product that fusion cuts into pieces
/// takes its first piece's, and one that it removes takes none.
static LogicalResult adoptDefaults(ModuleOp module, const Target &target) {
  SmallVector<ScaledMatvecOp> products = getProducts(module);
  if (llvm::all_of(products,
                   [](ScaledMatvecOp op) { return !!op.getScheduleAttr(); }))
    return success();
  OwningOpRef<ModuleOp> fused = module.clone();
  // A location survives cloning, and unlike an attribute changes no rewrite.
  for (auto [op, copy] : llvm::zip_equal(products, getProducts(*fused)))
    copy->setLoc(OpaqueLoc::get(op.getOperation(), op.getLoc()));
  if (failed(selectSchedules(*fused, target, /*afterFusion=*/true)))
    return failure();
  for (ScaledMatvecOp copy : getProducts(*fused)) {
    auto origin = copy.getLoc()->findInstanceOf<OpaqueLoc>();
    if (!origin) // It was raised from other ops.
      continue;
    auto op = cast<ScaledMatvecOp>(
        OpaqueLoc::getUnderlyingLocation<Operation *>(origin));
    if (!op.getScheduleAttr())
      op.setScheduleAttr(copy.getScheduleAttr());
  }
  return success();
}

Expected<std::string> fp4::listSchedules(StringRef text, const Target &target) {
  std::unique_ptr<Source> source;
  if (Error error = Source::parse(text, sourceName).moveInto(source))
    return error;
  source->raise();
  ModuleOp module = source->getModule();
  if (failed(adoptDefaults(module, target)) ||
      failed(selectSchedules(module, target, /*afterFusion=*/false)))
    return source->takeError();
  std::string lines;
  for (ScaledMatvecOp op : getProducts(module))
    llvm::raw_string_ostream(lines) << Attribute(op.getScheduleAttr()) << "\n";
  return lines;
}

Expected<std::string> fp4::replaceSchedules(StringRef text,
                                            StringRef schedules) {
  std::unique_ptr<Source> source;
  if (Error error = Source::parse(text, sourceName).moveInto(source))
    return error;
  source->raise();
  for (ScaledMatvecOp op : getProducts(source->getModule())) {
    StringRef line;
    std::tie(line, schedules) = schedules.split('\n');
    auto schedule = dyn_cast_or_null<ScheduleAttr>(
        parseAttribute(line, source->getContext()));
    if (!schedule)
      return llvm::joinErrors(
          createStringError("expected a schedule, found '" + line + "'"),
          source->takeError());
    op.setScheduleAttr(schedule);
  }
  std::string result;
  llvm::raw_string_ostream(result) << source->getModule();
  return result;
}

Expected<std::string> fp4::listNeighbours(StringRef text, size_t index,
                                          const Target &target) {
  std::unique_ptr<Source> source;
  if (Error error = Source::parse(text, sourceName).moveInto(source))
    return error;
  SmallVector<ScaledMatvecOp> products = getProducts(source->getModule());
  if (index >= products.size() || !products[index].getSchedule())
    return createStringError("expected a schedule on product " + Twine(index) +
                             ", found none");
  ScaledMatvecOp op = products[index];
  std::string lines;
  for (Attribute neighbour :
       findNeighbours(Schedule(op.getScheduleAttr()), Problem(op), *target.chip,
                      target.multiprocessors ? int64_t{target.multiprocessors}
                                             : target.chip->multiprocessors))
    llvm::raw_string_ostream(lines) << neighbour << "\n";
  return lines;
}

namespace {
struct Case {
  explicit Case(func::FuncOp function)
      : function(function),
        signature(function.getName(), function.getFunctionType()) {}

  func::FuncOp function;
  Signature signature;
  SmallVector<Array, 0> arguments;
  SmallVector<std::vector<Interval>> allowed;
};
} // namespace

struct Workload::State {
  /// Runs each function of `object`, and hands the outcome to `inspect`.
  Error run(LoadedObject &object,
            function_ref<Error(Case &, Execution &)> inspect) {
    for (Case &item : cases) {
      Expected<fp4_entry> entry = object.getEntry(item.signature.get().name);
      if (!entry)
        return entry.takeError();
      Execution execution(*device, ordinal, item.signature.get(), *entry,
                          item.arguments);
      if (Error error = execution.run())
        return error;
      if (Error error = inspect(item, execution))
        return error;
    }
    return Error::success();
  }

  std::unique_ptr<Source> source;
  runtime::Device *device = nullptr;
  int ordinal = 0;
  std::deque<Case> cases;
};

Workload::Workload(std::unique_ptr<State> state) : state(std::move(state)) {}
Workload::~Workload() = default;

Expected<std::unique_ptr<Workload>>
Workload::create(StringRef text, runtime::Device &device, int ordinal) {
  auto state = std::make_unique<State>();
  state->device = &device;
  state->ordinal = ordinal;
  if (Error error = Source::parse(text, sourceName).moveInto(state->source))
    return error;
  state->source->raise();
  for (auto function : state->source->getModule().getOps<func::FuncOp>()) {
    if (!function.isPublic())
      continue;
    for (Type type : function.getArgumentTypes())
      if (auto tensor = dyn_cast<TensorType>(type);
          tensor && !tensor.hasStaticShape()) {
        function.emitError("expected static shapes to tune for, found ")
            << type;
        return state->source->takeError();
      }
    Case &item = state->cases.emplace_back(function);
    if (Error error = makeRandomInputs(function, item.signature.get())
                          .moveInto(item.arguments))
      return error;
    auto allowed = evaluateReference(function, item.arguments);
    if (failed(allowed))
      return state->source->takeError();
    item.allowed = std::move(*allowed);
  }
  return std::unique_ptr<Workload>(new Workload(std::move(state)));
}

Error Workload::check(LoadedObject &object) const {
  return state->run(object, [](Case &item, Execution &execution) {
    return compareWithReference(item.function, execution.getResults(),
                                item.allowed);
  });
}

Expected<double> Workload::measure(LoadedObject &object) const {
  double total = 0;
  if (Error error = state->run(object, [&](Case &, Execution &execution) {
        Expected<double> seconds = execution.measure();
        total += seconds ? *seconds : 0;
        return seconds.takeError();
      }))
    return error;
  return total;
}
