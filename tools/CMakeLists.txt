function(fp4_add_tool name library)
  add_executable(${name} ${name}/${name}.cpp)
  target_link_libraries(${name} PRIVATE ${library} FP4Flags FP4Upstream)
  set_target_properties(${name} PROPERTIES FP4_BRINGS_MLIR ON)
  fp4_export(${name} ${name})
endfunction()

fp4_add_tool(fp4-opt FP4Tools)
fp4_add_tool(fp4-lsp-server FP4Pipelines)
fp4_add_tool(fp4-compile FP4Tools)

# It loads the library of the C API, and links no MLIR.
file(RELATIVE_PATH to_libraries ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
add_executable(fp4-run fp4-run/fp4-run.c)
target_link_libraries(fp4-run PRIVATE ${CMAKE_DL_LIBS})
target_compile_definitions(fp4-run PRIVATE FP4_LIBRARY="$<TARGET_FILE_NAME:FP4>")
set_target_properties(fp4-run PROPERTIES
  BUILD_RPATH ${CMAKE_LIBRARY_OUTPUT_DIRECTORY} INSTALL_RPATH $ORIGIN/${to_libraries})
# This path comes before LD_LIBRARY_PATH, and holds when a sanitizer wraps dlopen.
target_link_options(fp4-run PRIVATE LINKER:--disable-new-dtags)
add_dependencies(fp4-run FP4)
fp4_export(fp4-run fp4-run)
