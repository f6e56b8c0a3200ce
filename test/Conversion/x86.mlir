// RUN: fp4-opt %s --fp4-select-schedule=target=cpu --convert-fp4-to-x86 \
// RUN:   | FileCheck %s --check-prefix=AVX2
// RUN: fp4-opt %s --fp4-select-schedule=target=cpu --convert-fp4-to-x86=vector-bits=512 \
// RUN:   | FileCheck %s --check-prefix=AVX512
// RUN: not fp4-opt %s --fp4-select-schedule=target=cpu --convert-fp4-to-x86=vector-bits=128 2>&1 \
// RUN:   | FileCheck %s --check-prefix=BAD

// AVX2-COUNT-2: llvm.call_intrinsic "llvm.x86.avx2.permd"
// AVX512: llvm.call_intrinsic "llvm.x86.avx512.permvar.si.512"
// BAD: expected vectors of 256 or 512 bits, found 128
gpu.module @kernels attributes {fp4.owned} {
  func.func @scaled(%c: vector<16xf4E2M1FN>, %s: vector<2xf8E4M3FN>) -> vector<16xf32> {
    %values = arith.extf %c : vector<16xf4E2M1FN> to vector<16xf32>
    %scales = arith.extf %s : vector<2xf8E4M3FN> to vector<2xf32>
    %second = vector.shuffle %scales, %scales [1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1]
        : vector<2xf32>, vector<2xf32>
    %0 = arith.mulf %values, %second : vector<16xf32>
    return %0 : vector<16xf32>
  }
}
