//===- Compiler.h - Compiling IR ----------------------------------*- C -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Every function may be called from several threads. One that fails returns a
// status other than `FP4_SUCCESS`, and leaves the reason in `fp4_last_error`.
//
//===----------------------------------------------------------------------===//

#ifndef FP4_C_COMPILER_H
#define FP4_C_COMPILER_H

#include "fp4-c/Runtime.h"

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

/// The public functions of one source, compiled for one target.
typedef struct fp4_module fp4_module;

/// The type of an argument or a result, as the IR states it.
typedef struct fp4_type {
  /// MLIR's spelling, such as "f4E2M1FN" or "f32".
  const char *element;
  /// Zero for a scalar.
  int64_t is_tensor;
  int64_t rank;
  /// In elements, also for FP4; -1 where dynamic.
  int64_t sizes[FP4_MAX_RANK];
} fp4_type;

typedef struct fp4_function {
  const char *name;
  int64_t num_arguments;
  int64_t num_results;
  /// The arguments, then the results.
  const fp4_type *types;
} fp4_function;

typedef enum fp4_artifact {
  /// The kernels as LLVM IR.
  FP4_ARTIFACT_LLVM = 0,
  /// The kernels as PTX, or AMD's or the host's assembly.
  FP4_ARTIFACT_ASSEMBLY = 1,
  /// The kernels as a cubin, which needs `ptxas`, a code object or a host
  /// object.
  FP4_ARTIFACT_BINARY = 2,
  /// A host object with the kernels inside, to link with the runtime library.
  FP4_ARTIFACT_OBJECT = 3,
  /// A C header for that object.
  FP4_ARTIFACT_HEADER = 4,
  /// JSON that says how to launch the kernels of the assembly or the binary.
  FP4_ARTIFACT_ABI = 5,
} fp4_artifact;

/// Compiles MLIR text or bytecode; diagnostics call it `name`. The output of
/// `--fp4-pipeline` is taken too, and can be run but not emitted.
///
/// `target` is a chip such as "cpu", "cpu:x86-64-v3" or "sm_90"; or "cuda:N" or
/// "hip:N" for the chip and size of that device; or null for device 0 if there
/// is one, else the CPU.
fp4_status fp4_compile(const char *source, size_t size, const char *name,
                       const char *target, fp4_module **module);

/// No call or captured graph may use the module afterwards.
void fp4_module_destroy(fp4_module *module);

/// The name of the chip. What these functions return lives as long as `module`.
const char *fp4_module_target(const fp4_module *module);

/// The public function at `index`, or null past the last.
const fp4_function *fp4_module_function(const fp4_module *module, size_t index);

/// Makes the function called `name` callable in this process.
fp4_status fp4_module_entry(fp4_module *module, const char *name,
                            fp4_entry *entry);

/// The same, but the kernels run on the CPU, lane by lane, on host memory. A
/// fault in a kernel fails the call with `FP4_DEVICE_ERROR`.
fp4_status fp4_module_simulated_entry(fp4_module *module, const char *name,
                                      fp4_entry *entry);

fp4_status fp4_module_emit(fp4_module *module, fp4_artifact artifact,
                           const char **data, size_t *size);

#ifdef __cplusplus
}
#endif

#endif // FP4_C_COMPILER_H
