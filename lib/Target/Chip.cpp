//===- Chip.cpp - What each target can do ---------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Chip.h"

#include "CPU.h"
#include "Dialect/IR/AtomTable.h"
#include "llvm/ADT/StringExtras.h"

using namespace mlir;
using namespace mlir::fp4;

static constexpr Chip::Limits cpu = {
    /*subgroupSize=*/1,
    /*maxWorkgroupSize=*/1,
    /*elementsPerWorkgroup=*/16384,
    /*maxLoadBytes=*/64,
    /*needsAlignedLoads=*/false,
    /*staticSharedKiB=*/1024,
    /*registers=*/0,
    /*threadRegisters=*/0};
static constexpr Chip::Limits nvidia = {32,   1024, 256,   16,
                                        true, 48,   65536, 255};
static constexpr Chip::Limits cdna = {64,   1024,   256, 16,        true,
                                      1024, 131072, 512, UINT32_MAX};
// A thread could have 1024 registers. LLVM 22 may misplace the instruction that
// selects those above the first 256 (llvm/llvm-project#176206).
static constexpr Chip::Limits cdna32 = {32,   1024,   256, 16,        true,
                                        1024, 131072, 256, UINT32_MAX};

static constexpr unsigned ampere =
    Chip::LoadToShared | Chip::NarrowLoadToShared | Chip::PredicatedLoads;
static constexpr unsigned ada = ampere | Chip::ConvertE4M3;
static constexpr unsigned hopper = ada | Chip::OverlapLaunches;
static constexpr unsigned blackwell =
    hopper | Chip::ConvertE2M1 | Chip::ExactVersion;
// CDNA 3 converts a different E4M3, with another bias and no negative zero.
static constexpr unsigned cdna3 = Chip::ExactVersion | Chip::PairedF32;
static constexpr unsigned cdna4 = cdna3 | Chip::ConvertE4M3 |
                                  Chip::ConvertE2M1BF16 | Chip::LoadToShared |
                                  Chip::LoadToSharedNeedsStrides;

static constexpr unsigned bit(Instruction instruction) {
  return 1U << static_cast<unsigned>(instruction);
}
static constexpr unsigned mma = bit(Instruction::MMA),
                          wgmma = bit(Instruction::WGMMA),
                          mfma = bit(Instruction::MFMA),
                          scaledMFMA = bit(Instruction::ScaledMFMA),
                          scaledMMA = bit(Instruction::ScaledMMA),
                          wmma = bit(Instruction::WMMA),
                          scaledWMMA = bit(Instruction::ScaledWMMA);

ArrayRef<Chip> fp4::getChips() {
  constexpr Backend cuda = Backend::CUDA, hip = Backend::HIP;
  // clang-format off
  static constexpr Chip chips[] = {
      {"cpu", Backend::Host, {0, 0}, cpu, 1, 256, 256, Chip::None, 0, {}},
      {"sm_80",   cuda, {8, 0},  nvidia, 108,  99,  99, ampere, mma,
       {1800, 1.4, 1440, 0}},
      {"sm_86",   cuda, {8, 6},  nvidia,  82,  99,  99, ampere, mma,
       {850, 1.7, 430, 0}},
      {"sm_89",   cuda, {8, 9},  nvidia, 128,  99,  99, ada, mma,
       {920, 2.5, 645, 0}},
      {"sm_90",   cuda, {9, 0},  nvidia, 132, 227,  99, hopper, mma,
       {2980, 1.7, 1880, 0}},
      {"sm_90a",  cuda, {9, 0},  nvidia, 132, 227, 227, hopper | Chip::ExactVersion, mma | wgmma,
       {2980, 1.7, 1880, 3980}},
      {"sm_100a", cuda, {10, 0}, nvidia, 148, 227, 227, blackwell, mma,
       {7000, 1.9, 2100, 0}},
      {"sm_103a", cuda, {10, 3}, nvidia, 148, 227, 227, blackwell, mma,
       {7000, 1.9, 2100, 0}},
      {"sm_110a", cuda, {11, 0}, nvidia,  20, 227, 227, blackwell, mma,
       {250, 1.5, 1600, 0}},
      {"sm_120a", cuda, {12, 0}, nvidia, 170,  99,  99, blackwell, mma | scaledMMA,
       {1600, 2.4, 615, 0}},
      {"sm_121a", cuda, {12, 1}, nvidia,  48,  99,  99, blackwell, mma | scaledMMA,
       {250, 2.4, 1000, 0}},
      {"gfx942",  hip,  {9, 4},  cdna,   304,  64,  64, cdna3, mfma,
       {4300, 2.0, 1645, 0}},
      {"gfx950",  hip,  {9, 5},  cdna,   256, 160, 160, cdna4, mfma | scaledMFMA,
       {6500, 2.3, 2450, 0}},
      {"gfx1250", hip,  {12, 5}, cdna32, 256, 320, 320, Chip::ExactVersion, wmma | scaledWMMA,
       {16000, 2.4, 9800, 0}},
  };
  // clang-format on
  return chips;
}

bool Chip::has(AtomKind atom) const {
  if (describe(atom).usesPanels)
    return isHost();
  std::optional<InstructionInfo> instruction = describe(atom).instruction;
  return !instruction || has(instruction->name);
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

bool fp4::runsOnVersion(const Chip &chip, Chip::Version version) {
  std::pair oldest(chip.version.major, chip.version.minor),
      found(version.major, version.minor);
  return chip.has(Chip::ExactVersion) ? oldest == found : oldest <= found;
}

const Chip *fp4::findChipForVersion(Backend backend, Chip::Version version) {
  for (const Chip &chip : llvm::reverse(getChips()))
    if (chip.backend == backend && runsOnVersion(chip, version))
      return &chip;
  return nullptr;
}
