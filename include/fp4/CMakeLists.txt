include_directories(${PROJECT_SOURCE_DIR}/include ${MLIR_INCLUDE_DIRS})
file(MAKE_DIRECTORY
  ${CMAKE_CURRENT_BINARY_DIR}/Dialect/IR
  ${CMAKE_CURRENT_BINARY_DIR}/Dialect/Transforms
  ${CMAKE_CURRENT_BINARY_DIR}/Conversion)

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
mlir_tablegen(Dialect/Transforms/Passes.h.inc -gen-pass-decls -name FP4Transforms)

set(LLVM_TARGET_DEFINITIONS Conversion/Passes.td)
mlir_tablegen(Conversion/Passes.h.inc -gen-pass-decls -name FP4Conversion)

add_public_tablegen_target(FP4Generated)

# The reference: a page, the definitions that it comes from, and the generator's options.
function(fp4_add_page page definitions)
  set(LLVM_TARGET_DEFINITIONS ${definitions})
  mlir_tablegen(${page} ${ARGN})
  set(path ${PROJECT_BINARY_DIR}/docs/${page})
  add_custom_command(OUTPUT ${path} COMMAND ${CMAKE_COMMAND} -E copy ${page} ${path}
    DEPENDS ${CMAKE_CURRENT_BINARY_DIR}/${page})
  set(pages ${pages} ${path} PARENT_SCOPE)
endfunction()

set(pages)
fp4_add_page(dialect.md Dialect/IR/FP4Ops.td -gen-dialect-doc -dialect=fp4)
fp4_add_page(transforms.md Dialect/Transforms/Passes.td -gen-pass-doc)
fp4_add_page(conversions.md Conversion/Passes.td -gen-pass-doc)
add_custom_target(fp4-doc ALL DEPENDS ${pages})
