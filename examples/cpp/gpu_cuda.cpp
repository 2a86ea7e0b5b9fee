#include <cuda_runtime_api.h>
#include <stdexcept>

#include "gpu.h"

static void check(cudaError_t status) {
    if (status != cudaSuccess)
        throw std::runtime_error(std::string("CUDA: ") + cudaGetErrorString(status));
}

static dim3 sizes(const int64_t (&xyz)[3]) { return dim3(unsigned(xyz[0]), unsigned(xyz[1]), unsigned(xyz[2])); }

gpu::Device gpu::current_device() {
    cudaDeviceProp properties;
    check(cudaGetDeviceProperties(&properties, 0));
    return {"sm_" + std::to_string(10 * properties.major + properties.minor), properties.multiProcessorCount,
            properties.name};
}

void *gpu::allocate(size_t bytes) {
    void *memory;
    check(cudaMalloc(&memory, bytes));
    return memory;
}

void gpu::copy(void *to, const void *from, size_t bytes) { check(cudaMemcpy(to, from, bytes, cudaMemcpyDefault)); }

void gpu::launch(const kbake_kernel &kernel, void **values) {
    cudaLibrary_t module;
    cudaKernel_t function;
    check(cudaLibraryLoadData(&module, kernel.code, nullptr, nullptr, 0, nullptr, nullptr, 0));
    check(cudaLibraryGetKernel(&function, module, kernel.entry));
    // A kernel gets over 48 KiB of shared memory only if it asks.
    if (kernel.shared_bytes)
        check(cudaFuncSetAttribute(function, cudaFuncAttributeMaxDynamicSharedMemorySize, int(kernel.shared_bytes)));
    check(cudaLaunchKernel(function, sizes(kernel.grid), sizes(kernel.block), values, size_t(kernel.shared_bytes),
                           nullptr));
}
