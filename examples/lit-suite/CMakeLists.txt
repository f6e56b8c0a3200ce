cmake_minimum_required(VERSION 3.22)
project(LitSuite LANGUAGES C CXX)

find_package(FP4 REQUIRED)
find_program(LIT lit HINTS ${LLVM_TOOLS_BINARY_DIR} REQUIRED)

enable_testing()
add_test(NAME lit COMMAND ${LIT} -v ${PROJECT_SOURCE_DIR}/test
  --path=$<TARGET_FILE_DIR:FP4::fp4-opt> --path=${LLVM_TOOLS_BINARY_DIR}
  --param=output=${PROJECT_BINARY_DIR})
