module attributes {gpu.container_module} {
  gpu.module @kernels {
    // The memref is passed as a bare pointer, so its size is only an upper bound.
    gpu.func @scale(%x: memref<16777216xf32>, %factor: f32, %count: i32) kernel
        attributes {known_block_size = array<i32: 256, 1, 1>} {
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %c256 = arith.constant 256 : index
      %unroll = arith.constant ${unroll} : index
      %end = arith.index_cast %count : i32 to index
      %group = gpu.block_id x
      %item = gpu.thread_id x
      %first_row = arith.muli %group, %unroll : index
      scf.for %step = %c0 to %unroll step %c1 {
        %row = arith.addi %first_row, %step : index
        %start = arith.muli %row, %c256 : index
        %at = arith.addi %start, %item : index
        %inside = arith.cmpi ult, %at, %end : index
        scf.if %inside {
          %value = memref.load %x[%at] : memref<16777216xf32>
          %scaled = arith.mulf %value, %factor : f32
          memref.store %scaled, %x[%at] : memref<16777216xf32>
        }
      }
      gpu.return
    }
  }
}
