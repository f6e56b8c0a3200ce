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

// -----

func.func @values(%x: tensor<64xf64>) {
  // expected-error @+1 {{expected values of 'f16', 'bf16' or 'f32', found 'f64'}}
  fp4.quantize %x : tensor<64xf64> to tensor<64xf4E2M1FN>, tensor<4xf8E4M3FN>
  return
}

// -----

func.func @scales(%x: tensor<64xf32>) {
  // expected-error @+1 {{expected scales of 'f8E4M3FN' or 'f8E8M0FNU', found 'f16'}}
  fp4.quantize %x : tensor<64xf32> to tensor<64xf4E2M1FN>, tensor<4xf16>
  return
}

// -----

func.func @codes(%x: tensor<64xf32>) {
  // expected-error @+1 {{expected codes of 'f4E2M1FN' and a rank of at least 1, found 'tensor<64xi4>'}}
  fp4.quantize %x : tensor<64xf32> to tensor<64xi4>, tensor<4xf8E4M3FN>
  return
}

// -----

func.func @global_scale(%x: tensor<64xf32>, %g: f32) {
  // expected-error @+1 {{expected scales of 'f8E4M3FN' with a global scale, found 'f8E8M0FNU'}}
  fp4.quantize %x global_scale(%g) : tensor<64xf32> to tensor<64xf4E2M1FN>, tensor<2xf8E8M0FNU>
  return
}

// -----

func.func @dequantized(%c: tensor<64xf4E2M1FN>, %s: tensor<4xf8E4M3FN>) {
  // expected-error @+1 {{expected values of type 'tensor<64xf32>', found 'tensor<32xf32>'}}
  fp4.dequantize %c, %s : tensor<64xf4E2M1FN>, tensor<4xf8E4M3FN> to tensor<32xf32>
  return
}

// -----

func.func @layout_of_scales(%x: tensor<128x4xf32>) {
  // expected-error @+1 {{expected scales for blocked_128x4, found 'f32'}}
  fp4.swizzle %x layout(blocked_128x4) : tensor<128x4xf32> to tensor<512xf32>
  return
}

// -----

func.func @rank(%x: tensor<1x1x128x4xf8E4M3FN>) {
  // expected-error @+1 {{expected a matrix of rank 1 to 3, found rank 4}}
  fp4.swizzle %x layout(blocked_128x4) : tensor<1x1x128x4xf8E4M3FN> to tensor<512xf8E4M3FN>
  return
}

// -----

func.func @size(%x: tensor<33554432x33554432xf8E4M3FN>) {
  // expected-error @+1 {{expected at most 2^48 elements, found}}
  fp4.swizzle %x layout(blocked_128x4) : tensor<33554432x33554432xf8E4M3FN> to tensor<?xf8E4M3FN>
  return
}

// -----

func.func @dynamic_sizes(%x: tensor<?xf8E4M3FN>) {
  // expected-error @+1 {{expected 1 dynamic sizes, found 0}}
  fp4.unswizzle %x layout(blocked_128x4) : tensor<?xf8E4M3FN> to tensor<?x4xf8E4M3FN>
  return
}

// -----

func.func @bytes(%x: tensor<64xf4E2M1FN>) {
  // expected-error @+1 {{expected bytes of 'i8', found 'ui8'}}
  fp4.to_bytes %x : tensor<64xf4E2M1FN> to tensor<32xui8>
  return
}
