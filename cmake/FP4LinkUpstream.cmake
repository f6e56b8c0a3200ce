# fp4_link_upstream(<library>) makes a host that links <library> link the MLIR that it needs.
#
# A program must hold MLIR once, so the host chooses how, with upstream's MLIR_LINK_MLIR_DYLIB. A
# target with the property FP4_BRINGS_MLIR, such as a plugin, gets none.
function(fp4_link_upstream library)
  get_target_property(upstream ${library} FP4_UPSTREAM)
  if(MLIR_LINK_MLIR_DYLIB)
    set(upstream MLIR LLVM)
  endif()
  set_property(TARGET ${library} APPEND PROPERTY INTERFACE_LINK_LIBRARIES
    "$<$<NOT:$<BOOL:$<TARGET_PROPERTY:FP4_BRINGS_MLIR>>>:${upstream}>")
endfunction()
