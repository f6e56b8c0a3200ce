//===- SelectSchedule.cpp - A schedule for each product -------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Heuristics.h"
#include "Passes.h"
#include "Resources.h"
#include "Target/Chip.h"
#include "Transforms/Utils/Utils.h"
#include "Variants.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir::fp4 {
#define GEN_PASS_DEF_SELECTSCHEDULEPASS
#include "Transforms/Schedule/Passes.h.inc"
} // namespace mlir::fp4

using namespace mlir;
using namespace mlir::fp4;

namespace {
struct SelectSchedulePass
    : fp4::impl::SelectSchedulePassBase<SelectSchedulePass> {
  using Base::Base;

  int64_t countMultiprocessors() {
    return multiprocessors ? int64_t{multiprocessors} : chip->multiprocessors;
  }

  Choice choose(const Problem &problem) {
    return chooseSchedule(&getContext(), problem, *chip,
                          countMultiprocessors());
  }

  void setSchedule(ScaledMatvecOp op, std::optional<int64_t> count,
                   StringRef range) {
    Problem problem(op, count);
    Choice choice = choose(problem);
    if (problem.leader) {
      Schedule leading = choose(Problem(problem.leader, count)).schedule;
      if (!leading.hasWorkgroupsOf(choice.schedule) &&
          findObstacle(leading, problem, *chip).empty())
        choice = {leading, {"it shares the launch of a larger product"}};
    }
    op.setScheduleAttr(choice.schedule.toAttribute());
    if (explain)
      emitRemark(op.getLoc(), "chose ") << op.getScheduleAttr() << range << ": "
                                        << llvm::join(choice.reasons, "; ");
  }

  /// The ends of the ranges of N that want other schedules than the next range.
  SmallVector<int64_t> findLimits(ArrayRef<ScaledMatvecOp> products,
                                  double tolerance) {
    ArrayRef<int64_t> counts = getModelCounts();
    SmallVector<int64_t> limits;
    for (int64_t count : llvm::reverse(counts.drop_back())) {
      int64_t larger = limits.empty() ? counts.back() : limits.front();
      if (!llvm::all_of(products, [&](ScaledMatvecOp op) {
            return isGoodEnough(choose(Problem(op, larger)).schedule,
                                Problem(op, count), *chip,
                                countMultiprocessors(), tolerance);
          }))
        limits.insert(limits.begin(), count);
    }
    return limits;
  }

  /// Gives `function` a copy for each such range.
  void copyForRanges(func::FuncOp function, SymbolTable &symbols) {
    SmallVector<ScaledMatvecOp> products = findOpenProducts(function);
    auto schedule = [&](func::FuncOp copy, int64_t count, StringRef range) {
      for (ScaledMatvecOp op : findOpenProducts(copy))
        setSchedule(op, count, range);
    };
    if (products.empty())
      return;
    // Each copy costs compile time, so many of them must each gain more.
    constexpr size_t fewCopies = 6;
    SmallVector<int64_t> limits;
    for (double tolerance : {1.12, 1.25, 1.5}) {
      limits = findLimits(products, tolerance);
      if (limits.size() <= fewCopies)
        break;
    }
    auto variants = llvm::map_to_vector(limits, [&](int64_t limit) {
      return Variant{function.clone(), limit};
    });
    if (failed(addVariants(function, products.front(), variants, symbols)))
      return;
    for (Variant variant : variants)
      schedule(variant.copy, variant.limit,
               " for N up to " + std::to_string(variant.limit));
    schedule(function, getModelCounts().back(),
             variants.empty() ? "" : " for any more");
  }

  void runOnOperation() override {
    ModuleOp module = getOperation();
    chip = findChip(target, module.getLoc());
    if (!chip)
      return signalPassFailure();
    module->setAttr(FP4Dialect::TargetAttrHelper::getNameStr(),
                    StringAttr::get(&getContext(), chip->name));

    SymbolTable symbols(module);
    if (ranges)
      for (auto function : llvm::to_vector(module.getOps<func::FuncOp>()))
        copyForRanges(function, symbols);
    for (ScaledMatvecOp op : collectOps<ScaledMatvecOp>(module)) {
      Problem problem(op);
      if (!op.getScheduleAttr())
        setSchedule(op, /*count=*/std::nullopt, "");
      std::string obstacle =
          findObstacle(Schedule(op.getScheduleAttr()), problem, *chip);
      if (!obstacle.empty()) {
        op.emitOpError("has a schedule that is impossible on ")
            << chip->name << ": " << obstacle;
        return signalPassFailure();
      }
    }
  }

  const Chip *chip = nullptr;
};
} // namespace
