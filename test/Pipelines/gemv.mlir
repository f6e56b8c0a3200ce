// The README's example, for each kind of target.
// RUN: fp4-opt %examples/gemv.mlir --fp4-pipeline=target=sm_90 \
// RUN:   | FileCheck %s --check-prefixes=HOST,NVVM --implicit-check-not=unrealized_conversion_cast
// RUN: fp4-opt %examples/gemv.mlir --fp4-pipeline=target=cpu | FileCheck %s --check-prefixes=HOST,CPU
// RUN: mlir-opt %examples/gemv.mlir --load-dialect-plugin=%fp4_plugin --load-pass-plugin=%fp4_plugin \
// RUN:   --pass-pipeline='builtin.module(fp4-pipeline{target=sm_90})' \
// RUN:   | FileCheck %s --check-prefixes=HOST,NVVM
// RUN: fp4-compile %examples/gemv.mlir --target=sm_90 --emit=llvm | FileCheck %s --check-prefix=LLVM
// RUN: fp4-compile %examples/gemv.mlir --target=sm_90 --emit=asm | FileCheck %s --check-prefix=HOPPER
// RUN: fp4-compile %examples/gemv.mlir --target=sm_100a --emit=asm \
// RUN:   | FileCheck %s --check-prefix=BLACKWELL --implicit-check-not=dp4a

// HOST: llvm.func @fp4_run_gemv(%{{.*}}: !llvm.ptr, %{{.*}}: !llvm.ptr) -> i32
// HOST: llvm.call @fp4rt_begin
// HOST-COUNT-5: llvm.call @fp4rt_bind
// HOST: llvm.call @fp4rt_launch
// HOST: gpu.module @kernels
// HOST: llvm.func @fp4_gemv({{.*}}gpu.kernel

// NVVM: nvvm.prmt
// NVVM: nvvm.dot.accumulate.4way
// NVVM: nvvm.shfl.sync bfly
// NVVM: nvvm.barrier
// NVVM: llvm.fptrunc {{.*}} f32 to f16

// CPU: llvm.intr.fmuladd{{.*}} vector<16xf32>

// LLVM: target triple = "nvptx64-nvidia-cuda"
// LLVM: define ptx_kernel void @fp4_gemv(

// HOPPER: .target sm_90
// HOPPER: ld.global.nc.L1::no_allocate.L2::128B.v4.u32
// HOPPER: prmt.b32
// HOPPER: dp4a.s32.s32
// HOPPER: cvt.rn.f16.f32

// BLACKWELL: .target sm_100a
// BLACKWELL: cvt.rn.f16x2.e2m1x2
// BLACKWELL: fma.rn.f16x2
