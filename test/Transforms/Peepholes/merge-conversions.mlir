// RUN: fp4-opt %s --fp4-merge-conversions | FileCheck %s

// Two bytes of one word share one piece of PTX, which takes the whole word.
// CHECK-LABEL: @bytes_of_a_word
// CHECK: llvm.inline_asm {{.*}}cvt.rn.f16x2.e2m1x2{{.*}} %arg0
// CHECK-NOT: {{llvm.inline_asm|nvvm.convert}}
// CHECK: llvm.return
llvm.func @bytes_of_a_word(%word: i32) -> vector<2xf16> {
  %eight = llvm.mlir.constant(8 : i32) : i32
  %shifted = llvm.lshr %word, %eight : i32
  %first = llvm.trunc %word : i32 to i8
  %second = llvm.trunc %shifted : i32 to i8
  %low = nvvm.convert.f4x2.to.f16x2 %first : i8 (f4E2M1FN) -> vector<2xf16>
  %high = nvvm.convert.f4x2.to.f16x2 %second : i8 (f4E2M1FN) -> vector<2xf16>
  %sum = llvm.fadd %low, %high : vector<2xf16>
  llvm.return %sum : vector<2xf16>
}

// CHECK-LABEL: @lone_byte
// CHECK: nvvm.convert.f4x2.to.f16x2 %arg0
llvm.func @lone_byte(%byte: i8) -> vector<2xf16> {
  %pair = nvvm.convert.f4x2.to.f16x2 %byte : i8 (f4E2M1FN) -> vector<2xf16>
  llvm.return %pair : vector<2xf16>
}
