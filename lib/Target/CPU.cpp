//===- CPU.cpp - Which processor a CPU target means -----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "CPU.h"

#include "llvm/ADT/StringMap.h"
#include "llvm/Support/Process.h"
#include "llvm/TargetParser/AArch64TargetParser.h"
#include "llvm/TargetParser/Host.h"
#include "llvm/TargetParser/SubtargetFeature.h"
#include "llvm/TargetParser/X86TargetParser.h"

#include <mutex>

using namespace mlir;
using namespace mlir::fp4;
using llvm::Triple;

std::string CPU::getFeatureString() const {
  llvm::SubtargetFeatures all;
  for (StringRef feature : features)
    all.AddFeature(feature);
  for (StringRef feature : absent)
    all.AddFeature(feature, /*Enable=*/false);
  return all.getString();
}

unsigned CPU::getX86VectorBits() const {
  if (!has("avx2") || !has("fma") || !has("f16c"))
    return 0;
  return has("avx512f") ? 512 : 256;
}

static CPU describe(Triple::ArchType architecture, StringRef name,
                    const llvm::StringMap<bool> &features) {
  CPU cpu{Triple(llvm::sys::getProcessTriple()), name.str(), {}, {}};
  if (cpu.triple.getArch() != architecture)
    cpu.triple.setArch(architecture);
  for (const auto &[feature, isPresent] : features)
    (isPresent ? cpu.features : cpu.absent).emplace_back(feature);
  llvm::sort(cpu.features);
  llvm::sort(cpu.absent);
  return cpu;
}

std::optional<CPU> fp4::lookupNamedCPU(StringRef target) {
  // Both architectures have a "generic".
  if (!target.consume_front("cpu:") || target == "generic")
    return std::nullopt;
  llvm::StringMap<bool> features;
  if (llvm::X86::parseArchX86(target, /*Only64Bit=*/true) !=
      llvm::X86::CK_None) {
    SmallVector<StringRef> listed;
    llvm::X86::getFeaturesForCPU(target, listed);
    for (StringRef feature : listed) {
      features[feature] = true;
      llvm::X86::updateImpliedFeatures(feature, /*Enabled=*/true, features);
    }
    return describe(Triple::x86_64, target, features);
  }
  // The back end derives the features from the name.
  if (auto arm = llvm::AArch64::parseCpu(target))
    return describe(Triple::aarch64, arm->Name, features);
  return std::nullopt;
}

const Chip *fp4::lookupNamedCPUChip(StringRef target, const Chip &plain) {
  static std::mutex mutex;
  static auto &chips = *new llvm::StringMap<Chip>;
  std::scoped_lock lock(mutex);
  auto entry = chips.find(target);
  if (entry == chips.end()) {
    if (!lookupNamedCPU(target))
      return nullptr;
    entry = chips.try_emplace(target, plain).first;
    entry->second.name = entry->first();
  }
  return &entry->second;
}

llvm::Expected<CPU> fp4::getHostCPU() {
  static const auto &machine = *new CPU(
      describe(Triple(llvm::sys::getProcessTriple()).getArch(),
               llvm::sys::getHostCPUName(), llvm::sys::getHostCPUFeatures()));
  std::string name = llvm::sys::Process::GetEnv("FP4_CPU").value_or("");
  if (name.empty())
    return machine;
  std::optional<CPU> cpu = lookupNamedCPU("cpu:" + name);
  if (cpu && cpu->triple == machine.triple)
    return *cpu;
  return llvm::createStringError(
      "expected FP4_CPU to be LLVM's name of a processor for " +
      machine.triple.getArchName() + ", such as " +
      (machine.triple.isX86() ? "x86-64-v3" : "neoverse-v2") + "; found '" +
      name + "'");
}

llvm::Expected<CPU> fp4::getCPU(const Chip &chip) {
  if (std::optional<CPU> cpu = lookupNamedCPU(chip.name))
    return *cpu;
  return getHostCPU();
}

Triple fp4::getTriple(const Chip &chip) {
  std::optional<CPU> named = lookupNamedCPU(chip.name);
  return named ? named->triple : Triple(llvm::sys::getProcessTriple());
}
