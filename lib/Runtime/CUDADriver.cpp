//===- CUDADriver.cpp - The CUDA driver, loaded at run time ---------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "CUDADriver.h"

#include <dlfcn.h>

using namespace mlir::fp4::runtime;

static std::string load(CUDADriver &driver) {
  void *library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
  if (!library)
    return std::string("the NVIDIA driver is missing: ") + dlerror();

  const char *missing = nullptr;
  auto find = [&](auto &function, const char *symbol) {
    function = reinterpret_cast<std::remove_reference_t<decltype(function)>>(
        dlsym(library, symbol));
    if (!function)
      missing = symbol;
  };
#define FP4_FIND(name, suffix, ...) find(driver.name, #name suffix);
  FP4_CUDA_FUNCTIONS(FP4_FIND)
#undef FP4_FIND
  if (missing)
    return std::string("expected an NVIDIA driver for CUDA 12.1 or later, "
                       "found one without ") +
           missing;
  if (int result = driver.cuInit(0))
    return "the NVIDIA driver did not start: " + driver.describe(result);
  return {};
}

const CUDADriver &CUDADriver::get() {
  static const CUDADriver *driver = [] {
    auto *loaded = new CUDADriver;
    loaded->error = load(*loaded);
    return loaded;
  }();
  return *driver;
}

std::string CUDADriver::describe(int result) const {
  const char *text = nullptr;
  cuGetErrorString(result, &text);
  return std::string(text ? text : "unknown error") + " (CUDA error " +
         std::to_string(result) + ")";
}
