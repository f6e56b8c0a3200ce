// RUN: fp4-opt %s --fp4-dispatch-variants --split-input-file --verify-diagnostics | FileCheck %s

// CHECK-LABEL: func.func @f
// CHECK: %[[ONE:.*]] = arith.cmpi sle, %arg1, %c1
// CHECK: scf.if %[[ONE]] {
// CHECK:   memref.store %c10_i32, %arg0[]
// CHECK: } else {
// CHECK:   %[[FEW:.*]] = arith.cmpi sle, %arg1, %c16
// CHECK:   scf.if %[[FEW]] {
// CHECK:     memref.store %c20_i32, %arg0[]
// CHECK:   } else {
// CHECK:     memref.store %c30_i32, %arg0[]
// CHECK-NOT: func.func
func.func @f(%out: memref<i32>, %n: index) {
  fp4.variant @one if %n at_most 1
  fp4.variant @few if %n at_most 16
  %value = arith.constant 30 : i32
  memref.store %value, %out[] : memref<i32>
  return
}

func.func private @one(%out: memref<i32>, %n: index) {
  %value = arith.constant 10 : i32
  memref.store %value, %out[] : memref<i32>
  return
}

func.func private @few(%out: memref<i32>, %n: index) {
  %value = arith.constant 20 : i32
  memref.store %value, %out[] : memref<i32>
  return
}

// -----

func.func @on_tensors(%x: tensor<?xf32>, %n: index) -> tensor<?xf32> {
  // expected-error @+1 {{expected a bufferized function and its copy; run --fp4-bufferize first}}
  fp4.variant @copy if %n at_most 1
  return %x : tensor<?xf32>
}

func.func private @copy(%x: tensor<?xf32>, %n: index) -> tensor<?xf32> {
  return %x : tensor<?xf32>
}
