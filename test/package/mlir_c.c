//===- mlir_c.c - A host that uses mlir-c ---------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "fp4-c/Dialect.h"
#include "mlir-c/Pass.h"

#include <stdio.h>

static const char source[] =
    "%0 = arith.constant dense<33> : tensor<16xi8>\n"
    "%1 = fp4.from_bytes %0 : tensor<16xi8> to tensor<32xf4E2M1FN>\n";

#ifdef WITH_PIPELINE
static void print(MlirStringRef text, void *file) {
  fwrite(text.data, 1, text.length, file);
}

static bool compiles(MlirContext context) {
  MlirDialectRegistry registry = mlirDialectRegistryCreate();
  mlirFP4RegisterDialects(registry);
  mlirContextAppendDialectRegistry(context, registry);
  mlirDialectRegistryDestroy(registry);
  mlirRegisterFP4Passes();
  MlirModule module = mlirModuleCreateParse(
      context,
      mlirStringRefCreateFromCString(
          "func.func @f(%a: tensor<16xf4E2M1FN>, %s: tensor<1xf8E4M3FN>)"
          "    -> tensor<16xf32> {"
          "  %0 = fp4.dequantize %a, %s"
          "    : tensor<16xf4E2M1FN>, tensor<1xf8E4M3FN> to tensor<16xf32>"
          "  return %0 : tensor<16xf32> }"));
  MlirPassManager passes = mlirPassManagerCreate(context);
  MlirOperation root = mlirModuleGetOperation(module);
  return mlirLogicalResultIsSuccess(mlirParsePassPipeline(
             mlirPassManagerGetAsOpPassManager(passes),
             mlirStringRefCreateFromCString(
                 "builtin.module(fp4-pipeline{target=gfx950})"),
             print, stderr)) &&
         mlirLogicalResultIsSuccess(mlirPassManagerRunOnOp(passes, root)) &&
         !mlirOperationIsNull(
             mlirSymbolTableLookup(mlirSymbolTableCreate(root),
                                   mlirStringRefCreateFromCString("kernels")));
}
#endif

int main(void) {
  MlirContext context = mlirContextCreate();
  mlirDialectHandleLoadDialect(mlirGetDialectHandle__fp4__(), context);
  if (mlirModuleIsNull(mlirModuleCreateParse(
          context, mlirStringRefCreateFromCString(source))))
    return 1;
#ifdef WITH_PIPELINE
  return !compiles(context);
#endif
  return 0;
}
