# Debian ships lit among LLVM's tools; a build tree of LLVM calls it llvm-lit.
find_program(FP4_LIT NAMES lit llvm-lit HINTS ${LLVM_TOOLS_BINARY_DIR})
configure_file(lit.site.cfg.py.in lit.site.cfg.py @ONLY)
add_custom_target(check-fp4
  COMMAND ${FP4_LIT} -sv ${CMAKE_CURRENT_BINARY_DIR}
  DEPENDS fp4-opt fp4-lsp-server fp4-compile fp4-run FP4Plugin
  USES_TERMINAL)
