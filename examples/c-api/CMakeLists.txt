cmake_minimum_required(VERSION 3.22)
project(CAPI LANGUAGES C)

find_package(FP4 REQUIRED COMPONENTS Compiler)
add_executable(jit main.c)
target_link_libraries(jit PRIVATE FP4::Compiler Threads::Threads ${CMAKE_DL_LIBS})

enable_testing()
add_test(NAME threads COMMAND jit)
