// A host that has already tiled and bufferized hands over bytes, and gets sums in place.
memref.global constant @bytes : memref<2x8xi8> =
    dense<[[0x21, 0, 0, 0, 0, 0, 0, 0], [0, 0, 0, 0, 0, 0, 0, -16]]>
memref.global constant @scales : memref<2x1xf8E4M3FN> = dense<[[1.0], [2.0]]>
memref.global constant @x : memref<16xf32> = dense<2.0>
memref.global @y : memref<2xf32> = dense<[100.0, 200.0]>

!codes = memref<1x16xf4E2M1FN, strided<[16, 1], offset: ?>>
!scales = memref<1x1xf8E4M3FN, strided<[1, 1], offset: ?>>
!sums = memref<1xf32, strided<[1], offset: ?>>

func.func @main() {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %bytes = memref.get_global @bytes : memref<2x8xi8>
  %scales = memref.get_global @scales : memref<2x1xf8E4M3FN>
  %x = memref.get_global @x : memref<16xf32>
  %y = memref.get_global @y : memref<2xf32>
  %w = fp4.from_bytes %bytes : memref<2x8xi8> to memref<2x16xf4E2M1FN>
  scf.for %row = %c0 to %c2 step %c1 {
    %a = memref.subview %w[%row, 0][1, 16][1, 1] : memref<2x16xf4E2M1FN> to !codes
    %s = memref.subview %scales[%row, 0][1, 1][1, 1] : memref<2x1xf8E4M3FN> to !scales
    %sum = memref.subview %y[%row][1][1] : memref<2xf32> to !sums
    fp4.scaled_matvec matrix(%a, %s : !codes, !scales) vector(%x : memref<16xf32>)
        outs(%sum : !sums)
  }
  %first = memref.load %y[%c0] : memref<2xf32>
  %second = memref.load %y[%c1] : memref<2xf32>
  "toy.expect"(%first) {value = 103.0 : f32} : (f32) -> ()
  "toy.expect"(%second) {value = 176.0 : f32} : (f32) -> ()
  return
}
