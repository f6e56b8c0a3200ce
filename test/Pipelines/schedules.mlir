// RUN: fp4-run %examples/schedules.mlir --entry=warp_per_row --target=sm_90 --simulate --check \
// RUN:   | FileCheck %s
// RUN: fp4-run %examples/schedules.mlir --entry=vector_in_shared_memory --target=sm_90 --simulate --check \
// RUN:   | FileCheck %s
// RUN: fp4-run %examples/schedules.mlir --entry=stationary --target=sm_90 --simulate --check \
// RUN:   | FileCheck %s
// RUN: fp4-run %examples/schedules.mlir --entry=split_k --target=sm_90 --simulate --check \
// RUN:   | FileCheck %s
// RUN: fp4-run %examples/schedules.mlir --entry=split_k_atomic --target=sm_90 --simulate --check \
// RUN:   | FileCheck %s

// CHECK: for sm_90 on the simulator
// CHECK-NEXT: check passed: 256 values
