//===- stand_in_hip.cpp - A HIP runtime that runs nothing -----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// It has two gfx950 devices and logs its calls. The function that the variable
// STAND_IN_FAILS names returns an error, and the one that STAND_IN_LACKS names
// is not supported.
//
//===----------------------------------------------------------------------===//

#include "Runtime/Drivers.h"

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <dlfcn.h>
#include <string>

using namespace mlir::fp4::runtime;

static int currentDevice = 1;
static char object;
alignas(256) static char aligned;

static int finish(const char *function, const std::string &details = "") {
  std::printf("%s %s\n", function, details.c_str());
  std::fflush(stdout);
  auto isNamedBy = [&](const char *variable) {
    const char *name = std::getenv(variable);
    return name && std::strcmp(name, function) == 0;
  };
  return isNamedBy("STAND_IN_FAILS")   ? errorOutOfMemory
         : isNamedBy("STAND_IN_LACKS") ? errorNotSupported
                                       : 0;
}

static std::string describe(void *stream) {
  return stream ? "created" : "default";
}

static int create(const char *function, void **handle,
                  const std::string &details = "") {
  int result = finish(function, details);
  *handle = result ? nullptr : &object;
  return result;
}

extern "C" {
int hipInit(unsigned) {
  // A real one may bring an LLVM of its own, which must not meet ours.
  bool seesLLVM = dlsym(RTLD_DEFAULT, "LLVMContextCreate") != nullptr;
  return finish(__func__, seesLLVM ? "sees LLVM" : "alone");
}
int hipDriverGetVersion(int *version) {
  *version = 7;
  return 0;
}
int hipDrvGetErrorString(int, const char **text) {
  *text = "stand-in failure";
  return 0;
}
int hipGetDeviceCount(int *count) {
  *count = 2;
  return 0;
}
int hipDeviceGet(int *device, int ordinal) {
  *device = ordinal;
  return 0;
}
int hipDeviceGetName(char *name, int size, int) {
  return std::snprintf(name, size, "Stand-in") < 0;
}
int hipDeviceGetAttribute(int *value, int attribute, int) {
  *value = attribute == hipAttributes.majorVersion   ? 9
           : attribute == hipAttributes.minorVersion ? 5
                                                     : 256;
  return 0;
}
int hipGetDevice(int *device) {
  *device = currentDevice;
  return 0;
}
int hipSetDevice(int device) {
  currentDevice = device;
  return finish(__func__, std::to_string(device));
}
int hipDeviceSynchronize() { return finish(__func__); }

int hipModuleLoadData(void **module, const void *image) {
  return create(__func__, module,
                std::string(static_cast<const char *>(image) + 1, 3));
}
int hipModuleGetFunction(void **function, void *, const char *name) {
  *function = const_cast<char *>(name);
  return finish(__func__, name);
}
int hipModuleUnload(void *) { return finish(__func__); }
int hipModuleLaunchKernel(void *function, unsigned workgroups, unsigned,
                          unsigned, unsigned threads, unsigned, unsigned,
                          unsigned, void *stream, void **, void **) {
  finish("launch", static_cast<char *>(function) + (" " + describe(stream)));
  return finish(__func__,
                std::to_string(workgroups) + " x " + std::to_string(threads));
}

// Addresses are aligned as a device's are, and nothing is stored at them.
int hipMallocAsync(void **memory, size_t, void *stream) {
  *memory = &aligned;
  return finish(__func__, describe(stream));
}
int hipFreeAsync(void *, void *stream) {
  return finish(__func__, describe(stream));
}
int hipMalloc(void **memory, size_t) {
  *memory = &aligned;
  return finish(__func__);
}
int hipFree(void *) { return finish(__func__); }
int hipStreamSynchronize(void *stream) {
  return finish(__func__, describe(stream));
}
int hipMemcpy(void *, const void *, size_t, int) { return finish(__func__); }

int hipStreamCreateWithFlags(void **stream, unsigned) {
  return create(__func__, stream);
}
int hipStreamDestroy(void *) { return finish(__func__); }
int hipStreamBeginCapture(void *, int) { return finish(__func__); }
int hipStreamEndCapture(void *, void **graph) {
  return create(__func__, graph);
}
int hipGraphInstantiateWithFlags(void **replay, void *, unsigned long long) {
  return create(__func__, replay);
}
int hipGraphLaunch(void *, void *) { return finish(__func__); }
int hipGraphDestroy(void *) { return finish(__func__); }
int hipGraphExecDestroy(void *) { return finish(__func__); }
int hipEventCreateWithFlags(void **event, unsigned) {
  return create(__func__, event);
}
int hipEventDestroy(void *) { return finish(__func__); }
int hipEventRecord(void *, void *) { return finish(__func__); }
int hipEventSynchronize(void *) { return finish(__func__); }
int hipEventElapsedTime(float *milliseconds, void *, void *) {
  *milliseconds = 1;
  return finish(__func__);
}
}
