//===- Chip.cpp - What each target can do ---------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "fp4/Target/Chip.h"

#include "fp4/Dialect/IR/FP4.h"
#include "llvm/ADT/StringExtras.h"

using namespace mlir;
using namespace mlir::fp4;

static constexpr unsigned ampere = Chip::IntegerDot;
static constexpr unsigned ada = ampere | Chip::ConvertE4M3;
static constexpr unsigned blackwell =
    ada | Chip::ConvertE2M1 | Chip::ExactCapability;

ArrayRef<Chip> fp4::getChips() {
  static constexpr Chip chips[] = {
      {"cpu", Backend::Host, 0, 1, Chip::None},
      {"sm_80", Backend::CUDA, 80, 108, ampere},
      {"sm_86", Backend::CUDA, 86, 82, ampere},
      {"sm_89", Backend::CUDA, 89, 128, ada},
      {"sm_90", Backend::CUDA, 90, 132, ada},
      {"sm_100a", Backend::CUDA, 100, 148, blackwell},
      {"sm_103a", Backend::CUDA, 103, 148, blackwell},
      {"sm_120a", Backend::CUDA, 120, 170, blackwell},
      {"sm_121a", Backend::CUDA, 121, 48, blackwell},
  };
  return chips;
}

const Chip *fp4::lookupChip(StringRef name) {
  for (const Chip &chip : getChips())
    if (chip.name == name)
      return &chip;
  return nullptr;
}

std::string fp4::describeUnknownChip(StringRef name) {
  auto names =
      llvm::map_range(getChips(), [](const Chip &chip) { return chip.name; });
  return "unknown target: expected one of " + llvm::join(names, ", ") +
         "; found '" + name.str() + "'";
}

const Chip *fp4::findChip(StringRef name, Location loc) {
  const Chip *chip = lookupChip(name);
  if (!chip)
    emitError(loc, describeUnknownChip(name));
  return chip;
}

const Chip *fp4::findChipOf(Operation *op) {
  for (Operation *scope = op; scope; scope = scope->getParentOp())
    if (auto name = scope->getAttrOfType<StringAttr>(
            FP4Dialect::TargetAttrHelper::getNameStr()))
      return findChip(name, scope->getLoc());
  emitError(op->getLoc(), "expected a module with 'fp4.target', found none; "
                          "run --fp4-select-schedule first");
  return nullptr;
}

bool fp4::runsOnCapability(const Chip &chip, int computeCapability) {
  if (chip.backend != Backend::CUDA)
    return false;
  return chip.has(Chip::ExactCapability)
             ? chip.computeCapability == computeCapability
             : chip.computeCapability <= computeCapability;
}

const Chip *fp4::findChipForCapability(int computeCapability) {
  for (const Chip &chip : llvm::reverse(getChips()))
    if (runsOnCapability(chip, computeCapability))
      return &chip;
  return nullptr;
}
