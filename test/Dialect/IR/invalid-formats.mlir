// RUN: fp4-opt %s --split-input-file --verify-diagnostics

func.func @f(%x: tensor<64xf32>) {
  // expected-error @+1 {{expected scales of type 'tensor<4xf8E4M3FN>', found 'tensor<2xf8E4M3FN>'}}
  fp4.quantize %x : tensor<64xf32> to tensor<64xf4E2M1FN>, tensor<2xf8E4M3FN>
  return
}

// -----

func.func @f(%x: tensor<64xf32>) {
  // expected-error @+1 {{expected scales of 'f8E8M0FNU' with a rule, found 'f8E4M3FN'}}
  fp4.quantize %x rule(even) : tensor<64xf32> to tensor<64xf4E2M1FN>, tensor<4xf8E4M3FN>
  return
}

// -----

func.func @f(%x: tensor<48xf32>) {
  // expected-error @+1 {{expected rows of a multiple of 32 codes, found 48}}
  fp4.quantize %x : tensor<48xf32> to tensor<48xf4E2M1FN>, tensor<1xf8E8M0FNU>
  return
}

// -----

func.func @f(%x: tensor<600xf8E4M3FN>) {
  // expected-error @+1 {{expected storage of type 'tensor<1024xf8E4M3FN>', found 'tensor<600xf8E4M3FN>'}}
  fp4.unswizzle %x layout(blocked_128x4) : tensor<600xf8E4M3FN> to tensor<100x6xf8E4M3FN>
  return
}

// -----

func.func @f(%x: tensor<8x64xf4E2M1FN>) {
  // expected-error @+1 {{expected multiples of 16 rows and 64 columns for aiter_codes}}
  fp4.swizzle %x layout(aiter_codes) : tensor<8x64xf4E2M1FN> to tensor<512xf4E2M1FN>
  return
}
