// One instance of Composable Kernel's GEMM, for the tile that TILE_M, TILE_N and TILE_K give.
#include <hip/hip_runtime.h>

#include <iostream>

#include <ck/ck.hpp>
#include <ck/host_utility/device_prop.hpp>
#include <ck/tensor_operation/gpu/device/device_base.hpp>
#include <ck/tensor_operation/gpu/device/gemm_specialization.hpp>
#include <ck/tensor_operation/gpu/device/tensor_layout.hpp>
#include <ck/tensor_operation/gpu/grid/gridwise_gemm_xdl_cshuffle_v3.hpp>

using Row = ck::tensor_layout::gemm::RowMajor;
using Column = ck::tensor_layout::gemm::ColumnMajor;
using Unchanged = ck::tensor_operation::element_wise::PassThrough;
using Half = ck::half_t;

// The block's 256 work-items are four waves in a square. Each loads eight elements at a time along k.
using Loaders = ck::Sequence<TILE_K / 8, 256 / (TILE_K / 8), 1>;
using Order = ck::Sequence<1, 0, 2>;

using Gemm = ck::GridwiseGemm_xdl_cshuffle_v3<
    Row, Column, Row, Half, Half, float, Half, Half, Unchanged, Unchanged, Unchanged,
    ck::tensor_operation::device::GemmSpecialization::MNKPadding,
    256, TILE_M, TILE_N, TILE_K, 8, 8, 32, 32, TILE_M / 64, TILE_N / 64,
    Loaders, Order, Order, 2, 8, 8, false, 0,  // how a gets into LDS
    Loaders, Order, Order, 2, 8, 8, false, 0,  // how b does
    1, 1, ck::Sequence<1, 32, 1, 8>, 8,        // how c leaves it
    ck::BlockGemmPipelineScheduler::Intrawave, ck::BlockGemmPipelineVersion::v1>;

constexpr auto store = ck::InMemoryDataOperationEnum::Set;
