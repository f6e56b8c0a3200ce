//===- Bytecode.cpp - The version of stored IR ----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Attributes are stored as text, so one can gain a parameter with a default.
// An op's properties are stored in order, with no names. Whoever changes those
// of a public op raises `currentVersion`, and reads the older ones too.
//
//===----------------------------------------------------------------------===//

#include "fp4/Dialect/IR/FP4.h"
#include "mlir/Bytecode/BytecodeImplementation.h"

using namespace mlir;
using namespace mlir::fp4;

static constexpr uint64_t currentVersion = 1;

namespace {
struct FP4BytecodeInterface : BytecodeDialectInterface {
  explicit FP4BytecodeInterface(Dialect *dialect)
      : BytecodeDialectInterface(dialect) {}

  void writeVersion(DialectBytecodeWriter &writer) const final {
    writer.writeVarInt(currentVersion);
  }

  std::unique_ptr<DialectVersion>
  readVersion(DialectBytecodeReader &reader) const final {
    uint64_t version = 0;
    if (failed(reader.readVarInt(version)))
      return nullptr;
    if (version <= currentVersion)
      return std::make_unique<DialectVersion>();
    reader.emitError("expected the fp4 dialect of version ")
        << currentVersion << " or older, found " << version;
    return nullptr;
  }
};
} // namespace

void FP4Dialect::registerBytecodeInterface() {
  addInterfaces<FP4BytecodeInterface>();
}
