// The few calls that the example makes to a GPU runtime. Each throws std::runtime_error if it fails.
#pragma once

#include <kbake.h>
#include <string>

namespace gpu {

struct Device {
    std::string arch; // Its whole target ID.
    int num_cu;
    std::string name;
};

Device current_device();

// The memory is freed when the program ends.
void *allocate(size_t bytes);

// Either address may be the host's or the device's. It waits for the kernels that were launched before.
void copy(void *to, const void *from, size_t bytes);

// `values` has the address of each argument's value.
//
// This loads the code at each call, and never unloads it. A library would keep each module, under the kernel's sha256.
void launch(const kbake_kernel &kernel, void **values);

} // namespace gpu
