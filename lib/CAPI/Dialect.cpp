//===- Dialect.cpp - The mlir-c handle of the dialect ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "fp4-c/Dialect.h"

#include "fp4/Dialect/IR/FP4.h"
#include "fp4/Dialect/Transforms/Passes.h"
#include "mlir/CAPI/Registration.h"

using namespace mlir;
using fp4::FP4Dialect;

static void insertDialect(MlirDialectRegistry registry) {
  unwrap(registry)->insert<FP4Dialect>();
  fp4::registerBufferizableOpInterfaceExternalModels(*unwrap(registry));
}

static MlirDialect loadDialect(MlirContext context) {
  DialectRegistry registry;
  insertDialect(wrap(&registry));
  unwrap(context)->appendDialectRegistry(registry);
  return wrap(unwrap(context)->getOrLoadDialect<FP4Dialect>());
}

// Upstream's macro would leave out the models, and C has no other way to them.
MlirDialectHandle mlirGetDialectHandle__fp4__() {
  static MlirDialectRegistrationHooks hooks = {
      insertDialect, loadDialect,
      [] { return wrap(FP4Dialect::getDialectNamespace()); }};
  return {&hooks};
}
