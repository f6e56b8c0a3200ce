# Helpers that declare the project's libraries.

include(FP4LinkUpstream)

set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(CMAKE_ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

# The include paths of everything that includes MLIR, a host compiler too.
add_library(FP4Headers INTERFACE)
target_include_directories(FP4Headers INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_include_directories(FP4Headers SYSTEM INTERFACE
  "$<BUILD_INTERFACE:${PROJECT_BINARY_DIR}/include;${MLIR_INCLUDE_DIRS};${LLVM_INCLUDE_DIRS}>")
target_compile_features(FP4Headers INTERFACE cxx_std_17)

# The project's own flags, which a host does not inherit.
add_library(FP4Flags INTERFACE)
target_link_libraries(FP4Flags INTERFACE FP4Headers)
target_compile_definitions(FP4Flags INTERFACE FP4_VERSION="${PROJECT_VERSION}")
target_compile_options(FP4Flags INTERFACE
  -Wall -Wextra -Wno-unused-parameter -fno-exceptions -ffunction-sections -fdata-sections
  $<$<NOT:$<BOOL:${LLVM_ENABLE_RTTI}>>:-fno-rtti>)

# Upstream's headers are nearly all of the compile time, so all libraries share one parse of them.
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/Precompiled.cpp CONTENT "")
add_library(FP4Precompiled OBJECT ${PROJECT_BINARY_DIR}/Precompiled.cpp)
target_link_libraries(FP4Precompiled PRIVATE FP4Flags)
target_precompile_headers(FP4Precompiled PRIVATE ${PROJECT_SOURCE_DIR}/lib/Precompiled.h)

# All of upstream's code, for the project's own programs. The wheel links the archives instead.
add_library(FP4Upstream INTERFACE)
if(TARGET MLIR AND TARGET LLVM)
  target_link_libraries(FP4Upstream INTERFACE MLIR LLVM z zstd)
else()
  get_property(upstream_libraries GLOBAL PROPERTY MLIR_ALL_LIBS)
  llvm_map_components_to_libnames(llvm_libraries ${LLVM_TARGETS_TO_BUILD} OrcJIT Passes Linker)
  target_link_libraries(FP4Upstream INTERFACE ${upstream_libraries} ${llvm_libraries})
endif()

# fp4_add_library(FP4<name> <source>... [PASSES] [LINK <fp4 library>...] [HEADERS <path>...]
#                 [UPSTREAM <MLIR library>...])
# PASSES generates the folder's Passes.td. HEADERS names headers that need no library.
# A library that lists what it needs from UPSTREAM is offered to hosts. The others are private.
function(fp4_add_library name)
  cmake_parse_arguments(ARG "PASSES" "" "LINK;HEADERS;UPSTREAM" ${ARGN})
  string(REGEX REPLACE "^FP4" "" short_name ${name})
  file(RELATIVE_PATH folder ${PROJECT_SOURCE_DIR}/lib ${CMAKE_CURRENT_SOURCE_DIR})
  add_library(${name} STATIC ${ARG_UNPARSED_ARGUMENTS})
  target_link_libraries(${name} PUBLIC FP4Headers ${ARG_LINK})
  target_link_libraries(${name} PRIVATE $<BUILD_INTERFACE:FP4Flags>)
  fp4_share_headers(${name} ${folder} Support ${ARG_HEADERS})
  target_precompile_headers(${name} REUSE_FROM FP4Precompiled)
  target_include_directories(${name} SYSTEM PRIVATE ${PROJECT_BINARY_DIR}/lib)
  add_dependencies(${name} FP4Generated)
  if(ARG_PASSES)
    set(LLVM_TARGET_DEFINITIONS Passes.td)
    mlir_tablegen(Passes.h.inc -gen-pass-decls -name ${name})
    add_custom_target(${name}Passes DEPENDS ${CMAKE_CURRENT_BINARY_DIR}/Passes.h.inc)
    add_dependencies(${name} ${name}Passes)
    string(TOLOWER ${short_name} page)
    fp4_add_page(passes-${page} Passes.td -gen-pass-doc)
  endif()
  if(NOT ARG_UPSTREAM)
    return()
  endif()
  fp4_export(${name} ${short_name})
  set_property(GLOBAL APPEND PROPERTY FP4_MLIR_LIBRARIES ${name})
  set_target_properties(${name} PROPERTIES
    FP4_UPSTREAM "${ARG_UPSTREAM}" EXPORT_PROPERTIES FP4_UPSTREAM)
  if(NOT PROJECT_IS_TOP_LEVEL)
    fp4_link_upstream(${name})
  endif()
endfunction()

# fp4_add_page(<name> <definitions> <generator option>...) adds docs/<name>.md to the reference.
add_custom_target(fp4-doc ALL)
function(fp4_add_page name definitions)
  set(LLVM_TARGET_DEFINITIONS ${definitions})
  mlir_tablegen(${name}.md ${ARGN})
  set(path ${PROJECT_BINARY_DIR}/docs/${name}.md)
  add_custom_command(OUTPUT ${path} COMMAND ${CMAKE_COMMAND} -E copy ${name}.md ${path}
    DEPENDS ${CMAKE_CURRENT_BINARY_DIR}/${name}.md)
  add_custom_target(fp4-doc-${name} DEPENDS ${path})
  add_dependencies(fp4-doc fp4-doc-${name})
endfunction()

# fp4_add_c_library(<name> <output folder> <upstream library>...)
# A shared library that exports the C API alone, so it can live beside another LLVM, and
# <name>Helper, the program beside it in which it screens input.
function(fp4_add_c_library name folder)
  set(exports ${PROJECT_SOURCE_DIR}/lib/CAPI/exports.map)
  add_library(${name} SHARED ${PROJECT_SOURCE_DIR}/lib/Bindings/PythonEntry.cpp)
  target_link_libraries(${name} PRIVATE FP4Bindings ${ARGN})
  # The kernel cache tells builds apart by their IDs.
  target_link_options(${name} PRIVATE LINKER:--build-id=sha1
    LINKER:--version-script=${exports} LINKER:--gc-sections LINKER:--no-undefined)
  set_target_properties(${name} PROPERTIES
    OUTPUT_NAME FP4 LIBRARY_OUTPUT_DIRECTORY ${folder} LINK_DEPENDS ${exports} FP4_BRINGS_MLIR ON)
  target_link_libraries(${name} PRIVATE FP4Flags)

  add_executable(${name}Helper EXCLUDE_FROM_ALL ${PROJECT_SOURCE_DIR}/tools/fp4-helper/fp4-helper.c)
  target_link_libraries(${name}Helper PRIVATE ${CMAKE_DL_LIBS})
  set_target_properties(${name}Helper PROPERTIES
    OUTPUT_NAME fp4-helper RUNTIME_OUTPUT_DIRECTORY ${folder})
  add_dependencies(${name} ${name}Helper)
endfunction()
