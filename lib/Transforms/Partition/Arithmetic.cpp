//===- Arithmetic.cpp - The arithmetic that kernels take ------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Arithmetic.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/StringSwitch.h"

using namespace mlir;
using namespace mlir::fp4;

bool fp4::isArithmeticType(Type type) {
  if (isa<Float16Type, BFloat16Type, Float32Type, Float64Type, IndexType>(type))
    return true;
  return type.isSignlessInteger() &&
         llvm::is_contained({1U, 8U, 16U, 32U, 64U},
                            type.getIntOrFloatBitWidth());
}

static bool holdNumbers(TypeRange types) {
  return llvm::all_of(types, [](Type type) {
    return isArithmeticType(getElementTypeOrSelf(type));
  });
}

static bool isOnNumbers(Operation *op) {
  return holdNumbers(op->getOperandTypes()) &&
         holdNumbers(op->getResultTypes());
}

/// Polynomials are accurate only to f32.
static bool suitsPolynomials(Operation *op) {
  return isOnNumbers(op) && !getElementTypeOrSelf(op->getResult(0)).isF64();
}

static bool isSupportedPower(Operation *op) {
  APFloat constant(0.0);
  if (isOnNumbers(op) &&
      matchPattern(op->getOperand(1), m_ConstantFloat(&constant)))
    return constant.isInteger() && ilogb(constant) < 63;
  return suitsPolynomials(op) &&
         matchPattern(op->getOperand(0), m_ConstantFloat(&constant)) &&
         constant.isExactlyValue(2);
}

namespace {
struct Rule {
  bool (*holds)(Operation *);
  StringRef description;
};

constexpr Rule ruleNumbers = {
    isOnNumbers, "f16, bf16, f32, f64, index, i1, i8, i16, i32 or i64"};
constexpr Rule ruleBits = {[](Operation *) { return true; }, "any type"};
constexpr Rule ruleExtension = {
    [](Operation *op) { return holdNumbers(op->getResultTypes()); },
    "a result of f16, bf16, f32 or f64"};
constexpr Rule ruleTruncation = {
    [](Operation *op) {
      Type result = getElementTypeOrSelf(op->getResult(0));
      return (isArithmeticType(result) ||
              isa<Float8E4M3FNType, Float8E5M2Type>(result)) &&
             holdNumbers(op->getOperandTypes()) &&
             !cast<arith::TruncFOp>(op).getRoundingmode();
    },
    "a result of f8E4M3FN, f8E5M2, f16, bf16 or f32, and no rounding mode"};
constexpr Rule rulePolynomial = {suitsPolynomials, "f16, bf16 or f32"};
constexpr Rule ruleIntegerPower = {
    [](Operation *op) {
      APInt exponent;
      return isOnNumbers(op) &&
             matchPattern(op->getOperand(1), m_ConstantInt(&exponent));
    },
    "an exponent that is one constant"};
constexpr Rule rulePower = {isSupportedPower,
                            "an exponent that is one whole constant, or the "
                            "constant base 2 in f16, bf16 or f32"};
} // namespace

static const Rule *findRule(OperationName name) {
  return llvm::StringSwitch<const Rule *>(name.getStringRef())
#define FP4_ARITHMETIC(NAME, RULE) .Case(NAME, &rule##RULE)
#include "Arithmetic.def"
      .Default(nullptr);
}

bool fp4::isSupportedArithmetic(Operation *op) {
  const Rule *rule = findRule(op->getName());
  return rule && op->isRegistered() && rule->holds(op);
}

StringRef fp4::describeSupportedForms(OperationName name) {
  const Rule *rule = findRule(name);
  return rule ? rule->description : StringRef();
}
