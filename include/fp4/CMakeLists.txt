include_directories(${PROJECT_SOURCE_DIR}/include ${MLIR_INCLUDE_DIRS})
file(MAKE_DIRECTORY
  ${CMAKE_CURRENT_BINARY_DIR}/Dialect/IR
  ${CMAKE_CURRENT_BINARY_DIR}/Dialect/Transforms)

set(LLVM_TARGET_DEFINITIONS Dialect/IR/FP4Attrs.td)
mlir_tablegen(Dialect/IR/FP4Dialect.h.inc -gen-dialect-decls -dialect=fp4)
mlir_tablegen(Dialect/IR/FP4Dialect.cpp.inc -gen-dialect-defs -dialect=fp4)
mlir_tablegen(Dialect/IR/FP4Enums.h.inc -gen-enum-decls)
mlir_tablegen(Dialect/IR/FP4Enums.cpp.inc -gen-enum-defs)
mlir_tablegen(Dialect/IR/FP4Attrs.h.inc -gen-attrdef-decls -attrdefs-dialect=fp4)
mlir_tablegen(Dialect/IR/FP4Attrs.cpp.inc -gen-attrdef-defs -attrdefs-dialect=fp4)

set(LLVM_TARGET_DEFINITIONS Dialect/IR/FP4Ops.td)
mlir_tablegen(Dialect/IR/FP4Ops.h.inc -gen-op-decls)
mlir_tablegen(Dialect/IR/FP4Ops.cpp.inc -gen-op-defs)

set(LLVM_TARGET_DEFINITIONS Dialect/Transforms/Passes.td)
mlir_tablegen(Dialect/Transforms/Passes.h.inc -gen-pass-decls -name FP4Rewrites)

add_public_tablegen_target(FP4Generated)

set(pages ${PROJECT_SOURCE_DIR}/lib/Dialect/IR)
fp4_add_page(dialect ${pages}/PublicOps.td -gen-dialect-doc -dialect=fp4)
fp4_add_page(internal-ops ${pages}/InternalOps.td -gen-op-doc)
fp4_add_page(rewrites Dialect/Transforms/Passes.td -gen-pass-doc)
