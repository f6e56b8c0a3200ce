//===- Chip.cpp - What each target can do ---------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Chip.h"

#include "CPU.h"
#include "fp4/Dialect/IR/FP4.h"
#include "llvm/ADT/StringExtras.h"

using namespace mlir;
using namespace mlir::fp4;

static constexpr unsigned ampere = Chip::IntegerDot | Chip::MMA |
                                   Chip::LoadToShared |
                                   Chip::NarrowLoadToShared;
static constexpr unsigned ada = ampere | Chip::ConvertE4M3;
static constexpr unsigned hopper = ada | Chip::OverlapLaunches;
static constexpr unsigned blackwell =
    hopper | Chip::ConvertE2M1 | Chip::ExactCapability;
// CDNA 3 converts a different E4M3, with another bias and no negative zero.
static constexpr unsigned cdna3 =
    Chip::IntegerDot | Chip::MFMA | Chip::ExactCapability;
static constexpr unsigned cdna4 =
    cdna3 | Chip::ConvertE2M1BF16 | Chip::ScaledMFMA | Chip::LoadToShared;

ArrayRef<Chip> fp4::getChips() {
  static constexpr Chip chips[] = {
      {"cpu", Backend::Host, 0, 1, 64, Chip::None},
      {"sm_80", Backend::CUDA, 80, 108, 99, ampere},
      {"sm_86", Backend::CUDA, 86, 82, 99, ampere},
      {"sm_89", Backend::CUDA, 89, 128, 99, ada},
      {"sm_90", Backend::CUDA, 90, 132, 227, hopper},
      {"sm_100a", Backend::CUDA, 100, 148, 227, blackwell},
      {"sm_103a", Backend::CUDA, 103, 148, 227, blackwell},
      {"sm_120a", Backend::CUDA, 120, 170, 99, blackwell},
      {"sm_121a", Backend::CUDA, 121, 48, 99, blackwell},
      {"gfx942", Backend::HIP, 94, 304, 64, cdna3},
      {"gfx950", Backend::HIP, 95, 256, 160, cdna4},
  };
  return chips;
}

const Chip *fp4::lookupChip(StringRef name) {
  for (const Chip &chip : getChips())
    if (chip.name == name)
      return &chip;
  return lookupNamedCPUChip(name, getChips().front());
}

std::string fp4::describeUnknownChip(StringRef name) {
  auto names =
      llvm::map_range(getChips(), [](const Chip &chip) { return chip.name; });
  return "unknown target: expected one of " + llvm::join(names, ", ") +
         ", or cpu:NAME with LLVM's name of a processor, such as x86-64-v3 or "
         "neoverse-v2; found '" +
         name.str() + "'";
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
  return chip.has(Chip::ExactCapability)
             ? chip.computeCapability == computeCapability
             : chip.computeCapability <= computeCapability;
}

const Chip *fp4::findChipForCapability(Backend backend, int computeCapability) {
  for (const Chip &chip : llvm::reverse(getChips()))
    if (chip.backend == backend && runsOnCapability(chip, computeCapability))
      return &chip;
  return nullptr;
}
