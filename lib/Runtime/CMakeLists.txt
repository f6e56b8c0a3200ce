# No LLVM here: programs that run compiled objects link this alone.
add_library(FP4Runtime STATIC
  Call.cpp
  CPUFeatures.cpp
  CUDADevice.cpp
  Device.cpp
  Dispatch.cpp
  ForkGuard.cpp
  GPUDevice.cpp
  HIPDevice.cpp
  HostDevice.cpp
  ThreadPool.cpp)
target_include_directories(FP4Runtime PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_compile_options(FP4Runtime PRIVATE -Wall -Wextra -fno-exceptions)
target_link_libraries(FP4Runtime PUBLIC Threads::Threads ${CMAKE_DL_LIBS})
target_link_libraries(FP4Runtime INTERFACE "$<$<LINK_LANGUAGE:C>:stdc++;m>")
fp4_export(FP4Runtime Runtime)
fp4_share_headers(FP4Runtime Runtime)
