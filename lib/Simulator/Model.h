//===- Model.h - Instructions, as C++ functions -----------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Models are written from the vendors' manuals, and never from the compiler's
// atoms or tables, or the two would only agree with each other.
//
//===----------------------------------------------------------------------===//

#ifndef FP4_LIB_SIMULATOR_MODEL_H
#define FP4_LIB_SIMULATOR_MODEL_H

#include "llvm/ADT/APFloat.h"
#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/StringRef.h"

#include <cmath>
#include <deque>
#include <functional>
#include <optional>
#include <set>

namespace mlir::fp4::simulator {

/// Room for one operand or result.
struct alignas(64) Slot {
  std::array<char, 64> bytes;
};
/// A result may take this many slots. The operands follow.
inline constexpr size_t resultSlots = 16;

/// A load into shared memory that no wait has covered yet.
struct PendingLoad {
  uintptr_t destination;
  size_t bytes;
  Slot data;
};

class Workgroup;

/// A thread, stopped at an instruction.
struct Thread {
  /// Element `element` of operand `index`.
  template <typename T>
  T get(size_t index, size_t element = 0) const {
    T value;
    std::memcpy(static_cast<void *>(&value),
                &slots[index + resultSlots].bytes[element * sizeof(T)],
                sizeof(T));
    return value;
  }
  /// Sets an element of the result.
  template <typename T>
  void set(T value, size_t element = 0) {
    std::memcpy(reinterpret_cast<char *>(slots) + element * sizeof(T),
                static_cast<const void *>(&value), sizeof(T));
  }
  /// Checked copies from and to the device's memory.
  void load(void *to, uintptr_t address, size_t bytes, size_t alignment);
  void store(uintptr_t address, const void *from, size_t bytes,
             size_t alignment);
  void fail(const std::string &message);

  /// Starts a load into shared memory, whose data the caller fills in. It may
  /// land at any time until `landLoads` leaves only later ones in flight.
  PendingLoad &startLoad(uintptr_t destination, size_t bytes);
  void landLoads(size_t pending);

  Workgroup *workgroup = nullptr;
  uint32_t id = 0, lane = 0, workgroupId = 0;
  /// The result, then the operands.
  Slot *slots = nullptr;
  size_t numOperands = 0;
  std::deque<PendingLoad> pendingLoads;
  /// How many of them each committed group holds.
  std::deque<size_t> loadGroups;
  /// The base and size of each buffer descriptor that the thread has made.
  std::set<std::pair<uintptr_t, uint32_t>> descriptors;
};

struct Model {
  /// Which threads must all arrive before the instruction runs.
  /// A warpgroup is four consecutive subgroups.
  enum class Scope : uint8_t { Thread, Subgroup, Warpgroup, Workgroup };
  using Threads = llvm::MutableArrayRef<Thread>;

  static Model perThread(std::function<void(Thread &)> body) {
    return {Scope::Thread, [body = std::move(body)](Threads threads) {
              body(threads.front());
            }};
  }
  static Model perSubgroup(std::function<void(Threads)> body) {
    return {Scope::Subgroup, std::move(body)};
  }
  static Model barrier() {
    return {Scope::Workgroup, [](Threads) {}};
  }

  static Model subgroupBarrier();

  Scope scope;
  std::function<void(Threads)> run;
  /// If there is one, a thread on its own waits until it holds.
  std::function<bool(Thread &)> isReady = nullptr;
};

/// `name` is an intrinsic's name or the text of inline assembly. `version` is
/// ten times the chip's major version plus its minor one.
std::optional<Model> findNVIDIAModel(llvm::StringRef name, int version);
std::optional<Model> findHopperModel(llvm::StringRef name);
std::optional<Model> findWMMAModel(llvm::StringRef name);
std::optional<Model> findAMDModel(llvm::StringRef name, int version);

//===----------------------------------------------------------------------===//
// Number formats
//===----------------------------------------------------------------------===//

inline double fromE2M1(unsigned code) {
  static constexpr std::array<double, 8> magnitudes = {0, 0.5, 1, 1.5,
                                                       2, 3,   4, 6};
  return code & 8 ? -magnitudes[code & 7] : magnitudes[code & 7];
}

/// To nearest even, saturating.
inline unsigned toE2M1(double value) {
  unsigned best = 0;
  for (unsigned code = 1; code < 8; ++code) {
    double midpoint = (fromE2M1(code - 1) + fromE2M1(code)) / 2;
    if (std::abs(value) > midpoint ||
        (std::abs(value) == midpoint && code % 2 == 0))
      best = code;
  }
  return best | (std::signbit(value) ? 8 : 0);
}

inline double fromE8M0(unsigned code) {
  return code == 255 ? NAN : std::ldexp(1.0, static_cast<int>(code) - 127);
}

/// E4M3 without its sign bit.
inline double fromUE4M3(unsigned code) {
  int exponent = static_cast<int>(code >> 3), fraction = code & 7;
  return code == 127 ? NAN
                     : std::ldexp(exponent ? fraction + 8 : fraction,
                                  std::max(exponent, 1) - 10);
}

inline double fromBF16(uint16_t bits) {
  return llvm::bit_cast<float>(uint32_t{bits} << 16);
}

inline double fromF16(uint16_t bits) {
  int exponent = bits >> 10 & 31, fraction = bits & 1023;
  double magnitude = exponent == 31
                         ? (fraction ? NAN : INFINITY)
                         : std::ldexp(exponent ? fraction + 1024 : fraction,
                                      std::max(exponent, 1) - 25);
  return bits >> 15 ? -magnitude : magnitude;
}

inline uint16_t toBits(double value, const llvm::fltSemantics &format) {
  llvm::APFloat rounded(value);
  bool losesInfo = false;
  rounded.convert(format, llvm::APFloat::rmNearestTiesToEven, &losesInfo);
  return rounded.bitcastToAPInt().getZExtValue();
}

/// Byte `byte` of operand `index`, as the scale of a matrix instruction. No
/// manual says what a negative E4M3 does there, so it is a fault.
inline double getBlockScale(Thread &thread, size_t index, size_t byte,
                            bool isE4M3) {
  auto code = thread.get<uint8_t>(index, byte);
  if (isE4M3 && code > 127)
    thread.fail("expected an E4M3 scale without a sign, found a negative one");
  return isE4M3 ? fromUE4M3(code) : fromE8M0(code);
}

/// Nibble `nibble` of operand `index`.
inline double getCode(const Thread &thread, size_t index, size_t nibble) {
  return fromE2M1(thread.get<uint8_t>(index, nibble / 2) >> 4 * (nibble % 2) &
                  15);
}

/// Operands 0 and 1 as four signed bytes each, multiplied and added to
/// operand 2.
inline void dotSignedBytes(Thread &thread) {
  auto sum = thread.get<uint32_t>(2);
  for (size_t byte = 0; byte < 4; ++byte)
    sum += thread.get<int8_t>(0, byte) * thread.get<int8_t>(1, byte);
  thread.set(sum);
}

} // namespace mlir::fp4::simulator

#endif // FP4_LIB_SIMULATOR_MODEL_H
