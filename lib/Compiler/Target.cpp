//===- Target.cpp - What a target's name stands for -----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Target.h"

#include "Backend/Embed.h"
#include "Runtime/Device.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/TargetParser/Host.h"

#include <link.h>

using namespace mlir;
using namespace mlir::fp4;

static fp4_status describeDevice(Backend backend, int index, Target &target) {
  runtime::Device *device = nullptr;
  if (fp4_status status =
          runtime::getDevice(getPlatform(backend), index, device))
    return status;
  int capability = device->getComputeCapability();
  target.chip = findChipForVersion(backend, {capability / 10, capability % 10});
  if (!target.chip)
    return runtime::fail(FP4_DEVICE_ERROR,
                         llvm::formatv("expected a GPU that runs one of the "
                                       "targets, found {0}, of version {1}.{2}",
                                       device->getName(), capability / 10,
                                       capability % 10));
  target.multiprocessors = device->getMultiprocessors();
  target.device = index;
  return FP4_SUCCESS;
}

fp4_status fp4::findTarget(const char *name, Target &target) {
  for (auto [prefix, backend] :
       {std::pair("cuda:", Backend::CUDA), std::pair("hip:", Backend::HIP)}) {
    if (!name && describeDevice(backend, 0, target) == FP4_SUCCESS)
      return FP4_SUCCESS;
    StringRef ordinal = name ? name : "";
    if (int index = 0;
        ordinal.consume_front(prefix) && !ordinal.getAsInteger(10, index))
      return describeDevice(backend, index, target);
  }
  if (!name)
    name = "cpu";
  target.chip = lookupChip(name);
  if (!target.chip)
    return runtime::fail(FP4_INVALID_ARGUMENT, describeUnknownChip(name));
  if (target.chip->isHost())
    if (llvm::Error error = getCPU(*target.chip).moveInto(target.cpu))
      return runtime::fail(FP4_INVALID_ARGUMENT, toString(std::move(error)));
  return FP4_SUCCESS;
}

std::string fp4::getFingerprint(const Target &target) {
  if (!target.chip->isHost())
    return llvm::formatv("{0} x {1}", target.chip->name,
                         target.multiprocessors
                             ? int64_t{target.multiprocessors}
                             : target.chip->multiprocessors);
  return llvm::formatv("{0} {1} {2}", target.chip->name, target.cpu.name,
                       llvm::join(target.cpu.features, ","));
}

static StringRef findBuildID(StringRef notes) {
  while (notes.size() >= sizeof(ElfW(Nhdr))) {
    const auto *note = reinterpret_cast<const ElfW(Nhdr) *>(notes.data());
    notes = notes.substr(sizeof(*note) + llvm::alignTo(note->n_namesz, 4));
    if (note->n_type == NT_GNU_BUILD_ID)
      return notes.take_front(note->n_descsz);
    notes = notes.substr(llvm::alignTo(note->n_descsz, 4));
  }
  return {};
}

/// The build ID of the library that holds `function`. It is read from memory,
/// since an upgrade may have replaced the file.
template <typename Function>
static std::string getBuildID(Function *function) {
  struct Search {
    uintptr_t address;
    StringRef id;
  } search{reinterpret_cast<uintptr_t>(function), {}};
  auto visit = [](dl_phdr_info *library, size_t, void *context) -> int {
    auto &search = *static_cast<Search *>(context);
    ArrayRef segments(library->dlpi_phdr, library->dlpi_phnum);
    if (llvm::none_of(segments, [&](const auto &segment) {
          return segment.p_type == PT_LOAD &&
                 search.address - library->dlpi_addr - segment.p_vaddr <
                     segment.p_memsz;
        }))
      return 0;
    for (const auto &segment : segments)
      if (segment.p_type == PT_NOTE && search.id.empty())
        search.id = findBuildID(
            // NOLINTNEXTLINE(performance-no-int-to-ptr)
            {reinterpret_cast<const char *>(library->dlpi_addr +
                                            segment.p_vaddr),
             segment.p_memsz});
    return 1;
  };
  dl_iterate_phdr(visit, &search);
  return llvm::toHex(search.id);
}

std::string fp4::getCompilerFingerprint() {
  std::array ids{getBuildID(getCompilerFingerprint),
                 getBuildID(registerMLIRContextCLOptions),
                 getBuildID(llvm::sys::getHostCPUName)};
  return llvm::is_contained(ids, "") ? "" : llvm::join(ids, " ");
}
