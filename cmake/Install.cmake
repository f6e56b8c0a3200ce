# What `cmake --install` leaves, and the package that find_package(FP4) reads.

include(CMakePackageConfigHelpers)
set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/FP4)

install(DIRECTORY include/ ${PROJECT_BINARY_DIR}/include/ TYPE INCLUDE
  FILES_MATCHING PATTERN *.h PATTERN *.h.inc PATTERN *.td PATTERN CMakeFiles EXCLUDE)
install(FILES LICENSE NOTICE TYPE DOC)
install(DIRECTORY docs/ ${PROJECT_BINARY_DIR}/docs/ TYPE DOC)

# A program that uses only these needs no MLIR to build.
set(tools fp4-compile fp4-lsp-server fp4-opt)
set_target_properties(FP4 ${tools} PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
install(TARGETS FP4Runtime ${FP4_C_LIBRARY} FP4Plugin ${tools} fp4-run EXPORT FP4Targets
  LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR}
  INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(PROGRAMS $<TARGET_FILE:${FP4_C_LIBRARY}Helper> DESTINATION ${CMAKE_INSTALL_LIBDIR})
install(EXPORT FP4Targets NAMESPACE FP4:: DESTINATION ${package_dir})

get_property(libraries GLOBAL PROPERTY FP4_MLIR_LIBRARIES)
set_target_properties(FP4Headers PROPERTIES EXPORT_NAME Headers)
install(TARGETS FP4Headers ${libraries} EXPORT FP4MLIRTargets
  INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(EXPORT FP4MLIRTargets NAMESPACE FP4:: DESTINATION ${package_dir})

list(TRANSFORM libraries REPLACE "^FP4" "FP4::" OUTPUT_VARIABLE exported_libraries)
configure_package_config_file(cmake/FP4Config.cmake.in package/FP4Config.cmake
  INSTALL_DESTINATION ${package_dir})
write_basic_package_version_file(package/FP4ConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES
  ${PROJECT_BINARY_DIR}/package/FP4Config.cmake
  ${PROJECT_BINARY_DIR}/package/FP4ConfigVersion.cmake
  cmake/FP4LinkUpstream.cmake
  DESTINATION ${package_dir})
