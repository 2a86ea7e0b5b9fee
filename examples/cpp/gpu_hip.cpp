#include <hip/hip_runtime_api.h>
#include <stdexcept>

#include "gpu.h"

static void check(hipError_t status) {
    if (status != hipSuccess)
        throw std::runtime_error(std::string("HIP: ") + hipGetErrorString(status));
}

gpu::Device gpu::current_device() {
    hipDeviceProp_t properties;
    check(hipGetDeviceProperties(&properties, 0));
    return {properties.gcnArchName, properties.multiProcessorCount, properties.name};
}

void *gpu::allocate(size_t bytes) {
    void *memory;
    check(hipMalloc(&memory, bytes));
    return memory;
}

void gpu::copy(void *to, const void *from, size_t bytes) { check(hipMemcpy(to, from, bytes, hipMemcpyDefault)); }

void gpu::launch(const kbake_kernel &kernel, void **values) {
    hipModule_t module;
    hipFunction_t function;
    check(hipModuleLoadData(&module, kernel.code));
    check(hipModuleGetFunction(&function, module, kernel.entry));
    check(hipModuleLaunchKernel(function, unsigned(kernel.grid[0]), unsigned(kernel.grid[1]), unsigned(kernel.grid[2]),
                                unsigned(kernel.block[0]), unsigned(kernel.block[1]), unsigned(kernel.block[2]),
                                unsigned(kernel.shared_bytes), nullptr, values, nullptr));
}
