// RUN: fp4-opt %s --fp4-check-ops --split-input-file --verify-diagnostics | FileCheck %s

// CHECK-LABEL: @accepted
func.func @accepted(%x: f32) attributes {fp4.owned} {
  %y = math.exp %x : f32
  return
}

// CHECK-LABEL: @of_a_host_compiler
func.func @of_a_host_compiler(%x: f32) -> f32 {
  %y = arith.remf %x, %x : f32
  return %y : f32
}

// -----

func.func @no_instruction(%x: f32) attributes {fp4.owned} {
  // expected-error @below {{'arith.remf' op cannot be placed in a kernel}}
  %y = arith.remf %x, %x : f32
  return
}

// -----

// expected-error @below {{expected a number or a plain tensor of rank at most 6}}
func.func @rank(%x: tensor<1x1x1x1x1x1x1xf32>) attributes {fp4.owned} {
  return
}

// -----

// expected-error @below {{expected to return tensors, found 'f32'}}
func.func @scalar_result(%x: f32) -> f32 attributes {fp4.owned} {
  return %x : f32
}
