# Helpers for any target, which need no MLIR.

# fp4_export(<target> <name>) offers <target> to hosts as FP4::<name>.
function(fp4_export target name)
  set_target_properties(${target} PROPERTIES EXPORT_NAME ${name})
  get_target_property(type ${target} TYPE)
  if(type STREQUAL EXECUTABLE)
    add_executable(FP4::${name} ALIAS ${target})
  else()
    add_library(FP4::${name} ALIAS ${target})
  endif()
endfunction()

# fp4_share_headers(<target> <path under lib>...) lets <target>, and whatever links it, include
# those folders or files. Its include path holds links to them, and nothing else of lib.
function(fp4_share_headers target)
  set(root ${PROJECT_BINARY_DIR}/headers/${target}/lib)
  file(REMOVE_RECURSE ${root})
  foreach(path ${ARGN})
    cmake_path(GET path PARENT_PATH parent)
    file(MAKE_DIRECTORY ${root}/${parent})
    file(CREATE_LINK ${PROJECT_SOURCE_DIR}/lib/${path} ${root}/${path} SYMBOLIC)
  endforeach()
  target_include_directories(${target} PUBLIC $<BUILD_INTERFACE:${root}>)
endfunction()
