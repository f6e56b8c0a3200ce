# The wheel's library: the C API with the parts of LLVM that it uses, needing only the C library.
#
# Upstream's imported targets link the shared LLVM even when they are archives, so the archives are
# named by path. The linker takes only the members that are used.

file(GLOB archives ${LLVM_LIBRARY_DIR}/libMLIR*.a ${LLVM_LIBRARY_DIR}/libLLVM*.a)
# GNU ld looks back only within a group, so whatever uses them is in it too.
get_property(users GLOBAL PROPERTY FP4_MLIR_LIBRARIES)
list(PREPEND archives FP4Compiler FP4Backend FP4Reference FP4Simulator ${users}
  ${FP4_LLD_ELF} ${FP4_LLD_COMMON})
fp4_add_c_library(FP4SelfContained ${PROJECT_BINARY_DIR}/wheel
  -Wl,--start-group ${archives} -Wl,--end-group -l:libz.a -l:libzstd.a)
# The linker for code objects refers to every back end, and to Polly. Empty stand-ins keep out the
# unused ones, which are a third of the library.
set(unused_backends ${LLVM_TARGETS_TO_BUILD})
list(REMOVE_ITEM unused_backends X86 AArch64 AMDGPU NVPTX)
set(stubs "#include \"llvm/Plugins/PassPlugin.h\"\n")
string(APPEND stubs "llvm::PassPluginLibraryInfo getPollyPluginInfo() {\n"
  "  return {LLVM_PLUGIN_API_VERSION, \"Polly\", \"\", [](llvm::PassBuilder &) {}};\n}\n")
foreach(backend ${unused_backends})
  foreach(part Target TargetInfo TargetMC AsmPrinter AsmParser)
    string(APPEND stubs "extern \"C\" void LLVMInitialize${backend}${part}() {}\n")
  endforeach()
endforeach()
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/UnusedBackends.cpp CONTENT "${stubs}")
target_sources(FP4SelfContained PRIVATE ${PROJECT_BINARY_DIR}/UnusedBackends.cpp)

target_link_options(FP4SelfContained PRIVATE -static-libstdc++ -static-libgcc -s)

if(SKBUILD)
  install(TARGETS FP4SelfContained LIBRARY DESTINATION fp4)
  install(PROGRAMS $<TARGET_FILE:FP4SelfContainedHelper> DESTINATION fp4)
else()
  set_target_properties(FP4SelfContained PROPERTIES EXCLUDE_FROM_ALL ON)
endif()
