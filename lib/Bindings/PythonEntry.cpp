//===- PythonEntry.cpp - What only the Python package calls ---------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// These functions are private: the package ships with its library. They report
// errors as the C API does. Returned text lasts until the thread's next call.
//
//===----------------------------------------------------------------------===//

#include "Backend/Embed.h"
#include "CAPI/Internal.h"
#include "Compiler/CompiledModule.h"
#include "Compiler/Screening.h"
#include "Runtime/ForkGuard.h"
#include "Tools/Tools.h"
#include "Tuning.h"
#include "fp4/Pipelines/Pipeline.h"
#include "mlir/Transforms/Passes.h"

using namespace mlir;
using namespace mlir::fp4;
using llvm::Expected;

static fp4_status toStatus(llvm::Error error, fp4_status status) {
  return error ? runtime::fail(status, llvm::toString(std::move(error)))
               : FP4_SUCCESS;
}

static fp4_status reply(Expected<std::string> text, const char **data,
                        size_t *size) {
  thread_local std::string kept;
  fp4_status status =
      toStatus(std::move(text).moveInto(kept), FP4_COMPILE_ERROR);
  *data = kept.data();
  *size = kept.size();
  return status;
}

template <typename T>
static fp4_status reply(Expected<std::unique_ptr<T>> created, T **handle) {
  *handle = created ? created->release() : nullptr;
  return toStatus(created.takeError(), FP4_COMPILE_ERROR);
}

extern "C" {

int fp4py_compile_main(int argc, char **argv) {
  return compileMain(argc, argv);
}

int fp4py_run_main(int argc, char **argv) { return runMain(argc, argv); }

/// Without the rest of upstream's dialects and passes, which would much enlarge
/// the wheel.
int fp4py_opt_main(int argc, char **argv) {
  registerTransformsPasses();
  DialectRegistry registry;
  return optMain(argc, argv, registry);
}

/// A user's source must pass through this before the functions below.
fp4_status fp4py_screen(const char *source, size_t sourceSize,
                        const char **data, size_t *size) {
  return reply(screenInHelper({source, sourceSize}, "<source>"), data, size);
}

fp4_status fp4py_compile(const char *source, size_t size, const char *target,
                         int relaxed, fp4_module **module) {
  return compileScreened({source, size}, "<source>", target, module,
                         relaxed != 0);
}

fp4_status fp4py_compiler_fingerprint(const char **data, size_t *size) {
  runtime::ForkGuard guard;
  return reply(getCompilerFingerprint(), data, size);
}

fp4_status fp4py_target_fingerprint(const char *name, const char **data,
                                    size_t *size) {
  runtime::ForkGuard guard;
  Target target;
  fp4_status status = findTarget(name, target);
  return status ? status : reply(getFingerprint(target), data, size);
}

fp4_status fp4py_module_object(fp4_module *module, const char **data,
                               size_t *size) {
  runtime::ForkGuard guard;
  return reply(
      reinterpret_cast<CompiledModule *>(module)->buildLoadableObject(), data,
      size);
}

/// The argument whose buffer `result` may share, or else -1.
int64_t fp4py_module_updated_argument(fp4_module *module, const char *function,
                                      size_t result) {
  SmallVector<int64_t> arguments =
      reinterpret_cast<CompiledModule *>(module)->getUpdates().lookup(function);
  return result < arguments.size() ? arguments[result] : -1;
}

fp4_status fp4py_object_load(const char *data, size_t size,
                             LoadedObject **object) {
  runtime::ForkGuard guard;
  return reply(LoadedObject::load({data, size}), object);
}

fp4_status fp4py_object_entry(LoadedObject *object, const char *name,
                              fp4_entry *entry) {
  runtime::ForkGuard guard;
  return toStatus(object->getEntry(name).moveInto(*entry), FP4_COMPILE_ERROR);
}

void fp4py_object_destroy(LoadedObject *object) {
  runtime::ForkGuard guard;
  delete object;
}

fp4_status fp4py_list_schedules(const char *source, size_t sourceSize,
                                const char *name, const char **data,
                                size_t *size) {
  runtime::ForkGuard guard;
  Target target;
  fp4_status status = findTarget(name, target);
  return status
             ? status
             : reply(listSchedules({source, sourceSize}, target), data, size);
}

fp4_status fp4py_list_neighbours(const char *source, size_t sourceSize,
                                 size_t product, const char *name,
                                 const char **data, size_t *size) {
  runtime::ForkGuard guard;
  Target target;
  fp4_status status = findTarget(name, target);
  return status ? status
                : reply(listNeighbours({source, sourceSize}, product, target),
                        data, size);
}

fp4_status fp4py_replace_schedules(const char *source, size_t sourceSize,
                                   const char *schedules, const char **data,
                                   size_t *size) {
  runtime::ForkGuard guard;
  return reply(replaceSchedules({source, sourceSize}, schedules), data, size);
}

fp4_status fp4py_workload_create(const char *source, size_t size,
                                 const char *name, Workload **workload) {
  runtime::ForkGuard guard;
  Target target;
  runtime::Device *device = nullptr;
  fp4_status status = findTarget(name, target);
  if (status == FP4_SUCCESS)
    status = runtime::getDevice(getPlatform(target.chip->backend),
                                target.device, device);
  return status
             ? status
             : reply(Workload::create({source, size}, *device, target.device),
                     workload);
}

fp4_status fp4py_workload_check(Workload *workload, LoadedObject *object) {
  runtime::ForkGuard guard;
  return toStatus(workload->check(*object), FP4_DEVICE_ERROR);
}

fp4_status fp4py_workload_measure(Workload *workload, LoadedObject *object,
                                  double *seconds) {
  runtime::ForkGuard guard;
  return toStatus(workload->measure(*object).moveInto(*seconds),
                  FP4_DEVICE_ERROR);
}

void fp4py_workload_destroy(Workload *workload) {
  runtime::ForkGuard guard;
  delete workload;
}

} // extern "C"
