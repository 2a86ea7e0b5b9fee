description: Composable Kernel's product c = a @ b.T, for dense row-major f16 matrices.
# The rules on sizes are those of its CheckValidity. Its offsets have 32 bits.
applies: >-
  arch.name in ['gfx90a', 'gfx942'] and min(m, n, k) > 0 and max(m, n, k) <= 16777216 and n % 8 == 0 and k % 8 == 0
  and max(m * k, n * k, m * n) < 1073741824
problem: {m: int, n: int, k: int}
params:
  instance: {table: instances.csv}
  split_k: [1, 2, 4, 8, -1]    # -1 takes as many splits as fill the GPU
let:
  m_blocks: ceil_div(m, instance.tile_m)
  n_blocks: ceil_div(n, instance.tile_n)
  splits: split_k if split_k > 0 else max(1, min(num_cu // (m_blocks * n_blocks), k // (4 * instance.tile_k)))
  k_read: 8 * ceil_div(k, 8 * splits)
  k_loops: ceil_div(k, splits * instance.tile_k)
  # The kernel has a main loop unless one pass over k is enough. Automatic splits leave at least four.
  has_loop: k > instance.tile_k * max(split_k, 1)
valid:
  - split_k == 1 or (k_read * (splits - 1) < k and splits * m * n < 1073741824)
default: {instance: 64x64x64, split_k: 1}
workspace: 2 * splits * m * n if splits > 1 else 0
arguments: [a: "*f16", b: "*f16", c: "*f16"]
kernels:
  - &whole
    when: splits == 1
    source: instance.h
    language: hip
    entry: ck::kernel_gemm_xdl_cshuffle_v3<Gemm, ${has_loop}, store>
    defines: {TILE_M: "${instance.tile_m}", TILE_N: "${instance.tile_n}", TILE_K: "${instance.tile_k}"}
    options: [-std=c++20]
    grid: [m_blocks * n_blocks, 1, splits]
    block: [256]
    args:
      - struct:
          - &base {struct: [pointer: 0, pointer: 0]}    # BaseArgument's table of virtual functions, and its workspace
          - &sizes
            struct: [i32: m, i32: n, i32: k, i32: k, i32: k, i32: n, i32: splits,
                     i32: m_blocks * instance.tile_m, i32: n_blocks * instance.tile_n,
                     i32: k_read, i32: k_loops * instance.tile_k,
                     i32: k_loops * instance.tile_k // 8, i32: k_loops * instance.tile_k // 8,
                     i32: m_blocks, i32: n_blocks]
          - pointer: a
          - pointer: b
          - pointer: c
          - bool: false
  # The same object, told that each split has a matrix of its own.
  - <<: *whole
    when: splits > 1
    args: [struct: [*base, *sizes, pointer: a, pointer: b, pointer: workspace, bool: true]]
  - when: splits > 1
    source: sum.hip
    args: [workspace, c, m * n, splits]
    grid: ["ceil_div(m * n, 256)"]
    block: [256]
