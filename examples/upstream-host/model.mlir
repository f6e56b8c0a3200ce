// Two turns of an MLP block. The loop and the norm are the host's. Each product becomes one
// kernel, with the elementwise ops after it.
!x = tensor<256xf32>
!h = tensor<512xf32>

func.func @model(%up_bytes: tensor<512x128xi8>, %up_scales: tensor<512x8xf8E8M0FNU>,
                 %down_bytes: tensor<256x256xi8>, %down_scales: tensor<256x16xf8E8M0FNU>,
                 %input: !x {bufferization.writable = false}, %output: memref<256xf32>)
    attributes {llvm.emit_c_interface} {
  %up = fp4.from_bytes %up_bytes : tensor<512x128xi8> to tensor<512x256xf4E2M1FN>
  %down = fp4.from_bytes %down_bytes : tensor<256x256xi8> to tensor<256x512xf4E2M1FN>
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %zeros = arith.constant dense<0.0> : !h

  %result = scf.for %turn = %c0 to %c2 step %c1 iter_args(%x = %input) -> !x {
    %zero = arith.constant dense<0.0> : tensor<f32>
    %squares = arith.mulf %x, %x : !x
    %sum = linalg.reduce { arith.addf } ins(%squares : !x) outs(%zero : tensor<f32>)
        dimensions = [0]
    %total = tensor.extract %sum[] : tensor<f32>
    %length = math.sqrt %total : f32
    %lengths = tensor.splat %length : !x
    %unit = arith.divf %x, %lengths : !x

    %sums = fp4.scaled_matvec
        matrix(%up, %up_scales : tensor<512x256xf4E2M1FN>, tensor<512x8xf8E8M0FNU>)
        vector(%unit : !x) outs(%zeros : !h) -> !h
    %h = arith.maximumf %sums, %zeros : !h
    %y = fp4.scaled_matvec
        matrix(%down, %down_scales : tensor<256x512xf4E2M1FN>, tensor<256x16xf8E8M0FNU>)
        vector(%h : !h) outs(%x : !x) -> !x
    scf.yield %y : !x
  }
  bufferization.materialize_in_destination %result in writable %output : (!x, memref<256xf32>) -> ()
  return
}
