# Links MLIR statically, which shows that the libraries name all that they need.
cmake_minimum_required(VERSION 3.22)
project(Package LANGUAGES C CXX)
enable_testing()

if(FP4_SOURCE)
  add_subdirectory(${FP4_SOURCE} fp4 EXCLUDE_FROM_ALL)
else()
  find_package(FP4 0.1 REQUIRED)
  add_executable(pipeline mlir_c.c)
  target_compile_definitions(pipeline PRIVATE WITH_PIPELINE)
  target_link_libraries(pipeline PRIVATE FP4::CAPIPipelines)
  add_test(NAME pipeline COMMAND pipeline)
endif()

add_executable(dialect mlir_c.c)
target_link_libraries(dialect PRIVATE FP4::CAPIDialect)
# Every pattern must link without a GPU dialect too.
target_link_options(dialect PRIVATE
  LINKER:-u,_ZN4mlir3fp421populateRaisePatternsERNS_17RewritePatternSetE
  LINKER:-u,_ZN4mlir3fp425populateDecomposePatternsERNS_17RewritePatternSetE)
add_test(NAME dialect COMMAND dialect)
