// RUN: fp4-opt %s --fp4-distribute --verify-diagnostics

module attributes {fp4.target = "sm_90"} {
  func.func @every_thread_would_store(%buffer: memref<4xf32>, %value: f32) attributes {fp4.owned} {
    fp4.kernel {
      scf.forall (%i) in (4) {
        // expected-error @+1 {{'memref.store' op cannot be distributed}}
        memref.store %value, %buffer[%i] : memref<4xf32>
      } {mapping = [#gpu.block<linear_dim_0>]}
    }
    return
  }
}
