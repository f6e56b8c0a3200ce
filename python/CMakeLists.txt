# Links the package's sources beside the library, so that build/python is importable.
set(package ${CMAKE_CURRENT_BINARY_DIR}/fp4)
file(REMOVE_RECURSE ${package})
file(MAKE_DIRECTORY ${package})
file(GLOB sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/fp4 fp4/*.py fp4/py.typed)
foreach(source ${sources})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/fp4/${source} ${package}/${source} SYMBOLIC)
endforeach()
file(CREATE_LINK ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/libFP4.so ${package}/libFP4.so SYMBOLIC)
