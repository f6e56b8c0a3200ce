function(fp4_add_tool name library)
  add_executable(${name} ${name}/${name}.cpp)
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR}/lib)
  target_link_libraries(${name} PRIVATE ${library} FP4Upstream)
endfunction()

fp4_add_tool(fp4-opt FP4Pipelines)
fp4_add_tool(fp4-compile FP4Tools)
fp4_add_tool(fp4-run FP4Tools)
