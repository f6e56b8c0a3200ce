// Two products, with a workspace between them, for any number of vectors.
func.func @layers(%w: tensor<256x256xf4E2M1FN>, %s: tensor<256x8xf8E8M0FNU>,
                  %x: tensor<?x256xf16>, %gain: f32) -> tensor<?x256xf32> {
  %c0 = arith.constant 0 : index
  %n = tensor.dim %x, %c0 : tensor<?x256xf16>
  %f0 = arith.constant 0.0 : f32
  %zeros = tensor.splat %f0[%n] : tensor<?x256xf32>
  %gains = tensor.splat %gain[%n] : tensor<?x256xf32>
  %hidden = fp4.scaled_matvec matrix(%w, %s : tensor<256x256xf4E2M1FN>, tensor<256x8xf8E8M0FNU>)
      vector(%x : tensor<?x256xf16>) outs(%zeros : tensor<?x256xf32>) -> tensor<?x256xf32>
  %scaled = arith.mulf %hidden, %gains : tensor<?x256xf32>
  %y = fp4.scaled_matvec matrix(%w, %s : tensor<256x256xf4E2M1FN>, tensor<256x8xf8E8M0FNU>)
      vector(%scaled : tensor<?x256xf32>) outs(%zeros : tensor<?x256xf32>) -> tensor<?x256xf32>
  return %y : tensor<?x256xf32>
}
