# Helpers that declare the project's libraries.

set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(CMAKE_ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

# Flags and include paths of everything that includes MLIR.
add_library(FP4Headers INTERFACE)
target_include_directories(FP4Headers INTERFACE ${PROJECT_SOURCE_DIR}/include)
target_include_directories(FP4Headers SYSTEM INTERFACE
  ${PROJECT_BINARY_DIR}/include ${MLIR_INCLUDE_DIRS} ${LLVM_INCLUDE_DIRS})
target_compile_definitions(FP4Headers INTERFACE FP4_VERSION="${PROJECT_VERSION}")
target_compile_options(FP4Headers INTERFACE
  -Wall -Wextra -Wno-unused-parameter -fno-exceptions -ffunction-sections -fdata-sections
  $<$<NOT:$<BOOL:${LLVM_ENABLE_RTTI}>>:-fno-rtti>)

# Upstream's headers are nearly all of the compile time, so all libraries share one parse of them.
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/Precompiled.cpp CONTENT "")
add_library(FP4Precompiled OBJECT ${PROJECT_BINARY_DIR}/Precompiled.cpp)
target_link_libraries(FP4Precompiled PRIVATE FP4Headers)
target_precompile_headers(FP4Precompiled PRIVATE ${PROJECT_SOURCE_DIR}/lib/Precompiled.h)

# Upstream's code. Only final links name it, because the wheel links the archives instead.
add_library(FP4Upstream INTERFACE)
if(TARGET MLIR AND TARGET LLVM)
  target_link_libraries(FP4Upstream INTERFACE MLIR LLVM z zstd)
else()
  get_property(upstream_libraries GLOBAL PROPERTY MLIR_ALL_LIBS)
  llvm_map_components_to_libnames(llvm_libraries ${LLVM_TARGETS_TO_BUILD} OrcJIT Passes Linker)
  target_link_libraries(FP4Upstream INTERFACE ${upstream_libraries} ${llvm_libraries})
endif()

# fp4_add_library(<name> <source>... [LINK <fp4 library>...])
function(fp4_add_library name)
  cmake_parse_arguments(ARG "" "" "LINK" ${ARGN})
  add_library(${name} STATIC ${ARG_UNPARSED_ARGUMENTS})
  target_link_libraries(${name} PUBLIC FP4Headers ${ARG_LINK})
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR}/lib)
  target_precompile_headers(${name} REUSE_FROM FP4Precompiled)
  add_dependencies(${name} FP4Generated)
endfunction()

# fp4_add_c_library(<name> <upstream library>...)
# A shared library that exports the C API alone, so it can live beside another LLVM.
function(fp4_add_c_library name)
  set(exports ${PROJECT_SOURCE_DIR}/lib/CAPI/exports.map)
  add_library(${name} SHARED ${PROJECT_SOURCE_DIR}/lib/Tools/PythonEntry.cpp)
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR}/lib)
  target_link_libraries(${name} PRIVATE FP4Tools ${ARGN})
  # The kernel cache tells builds apart by their IDs.
  target_link_options(${name} PRIVATE LINKER:--build-id=sha1
    LINKER:--version-script=${exports} LINKER:--gc-sections LINKER:--no-undefined)
  set_target_properties(${name} PROPERTIES LINK_DEPENDS ${exports})
endfunction()
