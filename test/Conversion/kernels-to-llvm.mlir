// RUN: fp4-opt %s --fp4-select-schedule=target=sm_90 --convert-fp4-kernels-to-llvm \
// RUN:   | FileCheck %s --check-prefix=NVVM --implicit-check-not=fp4.launch
// RUN: fp4-opt %s --fp4-select-schedule=target=gfx950 --convert-fp4-kernels-to-llvm \
// RUN:   | FileCheck %s --check-prefix=ROCDL
// RUN: fp4-opt %s --fp4-select-schedule=target=cpu --convert-fp4-kernels-to-llvm \
// RUN:   | FileCheck %s --check-prefix=CPU --implicit-check-not=barrier

// NVVM: llvm.mlir.global internal @{{.*}} {addr_space = 3
// NVVM: llvm.func @kernel(%arg0: !llvm.ptr) {{.*}} nvvm.minctasm = 8
// NVVM: nvvm.read.ptx.sreg.ctaid.x
// NVVM: nvvm.barrier

// ROCDL: llvm.func @kernel(%arg0: !llvm.ptr) {{.*}}"amdgpu-num-vgpr", "512"{{.*}} rocdl.flat_work_group_size = "1,1"
// ROCDL: rocdl.workgroup.id.x
// ROCDL: barrier

// The number of the workgroup is an argument, and its memory is on the stack.
// CPU: llvm.func @kernel(%arg0: !llvm.ptr, %arg1: i64)
// CPU: llvm.alloca
// CPU: llvm.getelementptr {{.*}}[%arg1]

gpu.module @kernels attributes {fp4.owned} {
  gpu.func @kernel(%out: memref<8xf32>)
      workgroup(%shared: memref<8xf32, #gpu.address_space<workgroup>>) kernel
      attributes {known_block_size = array<i32: 1, 1, 1>, fp4.launch = #fp4.launch<resident = 8>} {
    %workgroup = gpu.block_id x
    gpu.barrier
    %value = memref.load %shared[%workgroup] : memref<8xf32, #gpu.address_space<workgroup>>
    memref.store %value, %out[%workgroup] : memref<8xf32>
    gpu.return
  }
}
