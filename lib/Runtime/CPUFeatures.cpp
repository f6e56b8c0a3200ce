//===- CPUFeatures.cpp - Whether this CPU runs a program ------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// `__builtin_cpu_supports` knows only the features that the user's C runtime
// does, so this asks CPUID.
//
//===----------------------------------------------------------------------===//

#include "CPUFeatures.h"

#include "Device.h"

#include <array>

#ifdef __x86_64__
#include <cpuid.h>
#include <immintrin.h>
#endif

using namespace mlir::fp4;

#ifdef __x86_64__
namespace {
enum Register : uint8_t { EAX, EBX, ECX, EDX };

struct Feature {
  const char *name;
  unsigned leaf, subleaf;
  Register word;
  unsigned bit;
  /// The registers that the operating system must save, as bits of XCR0.
  uint64_t state = 0;
};
} // namespace

static constexpr uint64_t ymm = 0x6, zmm = 0xE6, apx = 1 << 19;

/// The extensions whose instructions LLVM selects unasked. Hypervisors hide
/// many of the others, which no kernel needs.
static constexpr Feature selectable[] = {
    {"sse3", 1, 0, ECX, 0},
    {"pclmul", 1, 0, ECX, 1},
    {"ssse3", 1, 0, ECX, 9},
    {"fma", 1, 0, ECX, 12, ymm},
    {"sse4.1", 1, 0, ECX, 19},
    {"sse4.2", 1, 0, ECX, 20},
    {"movbe", 1, 0, ECX, 22},
    {"popcnt", 1, 0, ECX, 23},
    {"avx", 1, 0, ECX, 28, ymm},
    {"f16c", 1, 0, ECX, 29, ymm},
    {"bmi", 7, 0, EBX, 3},
    {"avx2", 7, 0, EBX, 5, ymm},
    {"bmi2", 7, 0, EBX, 8},
    {"avx512f", 7, 0, EBX, 16, zmm},
    {"avx512dq", 7, 0, EBX, 17, zmm},
    {"adx", 7, 0, EBX, 19},
    {"avx512ifma", 7, 0, EBX, 21, zmm},
    {"avx512cd", 7, 0, EBX, 28, zmm},
    {"avx512bw", 7, 0, EBX, 30, zmm},
    {"avx512vl", 7, 0, EBX, 31, zmm},
    {"avx512vbmi", 7, 0, ECX, 1, zmm},
    {"avx512vbmi2", 7, 0, ECX, 6, zmm},
    {"gfni", 7, 0, ECX, 8},
    {"avx512vnni", 7, 0, ECX, 11, zmm},
    {"avx512bitalg", 7, 0, ECX, 12, zmm},
    {"avx512vpopcntdq", 7, 0, ECX, 14, zmm},
    {"avx512fp16", 7, 0, EDX, 23, zmm},
    {"avxvnni", 7, 1, EAX, 4, ymm},
    {"avx512bf16", 7, 1, EAX, 5, zmm},
    {"avxifma", 7, 1, EAX, 23, ymm},
    {"avxvnniint8", 7, 1, EDX, 4, ymm},
    {"avxneconvert", 7, 1, EDX, 5, ymm},
    {"avxvnniint16", 7, 1, EDX, 10, ymm},
    {"egpr", 7, 1, EDX, 21, apx},
    {"avx10.2", 0x24, 0, EBX, 1, zmm},
    {"lzcnt", 0x80000001, 0, ECX, 5},
    {"sse4a", 0x80000001, 0, ECX, 6},
    {"xop", 0x80000001, 0, ECX, 11, ymm},
    {"fma4", 0x80000001, 0, ECX, 16, ymm},
    {"tbm", 0x80000001, 0, ECX, 21},
};

static bool isSet(const Feature &feature) {
  std::array<unsigned, 4> words{};
  return __get_cpuid_count(feature.leaf, feature.subleaf, &words[EAX],
                           &words[EBX], &words[ECX], &words[EDX]) != 0 &&
         (words[feature.word] >> feature.bit & 1) != 0;
}

__attribute__((target("xsave"))) static std::vector<std::string> findMissing() {
  uint64_t saved = isSet({"osxsave", 1, 0, ECX, 27}) ? _xgetbv(0) : 0;
  std::vector<std::string> missing;
  for (const Feature &feature : selectable)
    if (!isSet(feature) || (feature.state & ~saved) != 0)
      missing.emplace_back(feature.name);
  return missing;
}
#else
static std::vector<std::string> findMissing() { return {}; }
#endif

fp4_status runtime::checkCPUFeatures(std::string_view target,
                                     std::string_view features) {
  static const auto &missing = *new std::vector(findMissing());
  std::string required = std::string(features) + ",", lacking;
  for (const std::string &name : missing)
    if (required.find("+" + name + ",") != std::string::npos)
      lacking += (lacking.empty() ? "" : ", ") + name;
  if (lacking.empty())
    return FP4_SUCCESS;
  return fail(FP4_DEVICE_ERROR,
              "expected a CPU that runs the code for " + std::string(target) +
                  ", found one without " + lacking +
                  "; compile for this machine, or for a level that it has, "
                  "such as cpu:x86-64-v2");
}
