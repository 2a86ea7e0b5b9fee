// Selects the GEMM of kernels/ for this machine's GPU, launches it, and checks the product against the CPU's.
#include <algorithm>
#include <iostream>
#include <map>
#include <memory>
#include <random>
#include <stdexcept>
#include <vector>

#include "gpu.h"

using Library = std::unique_ptr<kbake_library, decltype(&kbake_close)>;
using Solution = std::unique_ptr<const kbake_solution, decltype(&kbake_solution_free)>;
using Matrix = std::vector<float>;

static Library open_library(const char *path) {
    kbake_library *library;
    kbake_error error;
    if (kbake_open(path, nullptr, nullptr, &library, &error) != KBAKE_OK)
        throw std::runtime_error(error.message);
    return {library, kbake_close};
}

static Solution select_gemm(kbake_library *library, const gpu::Device &device, int64_t m, int64_t n, int64_t k) {
    const kbake_value problem[] = {kbake_text("dtype", "f32"), kbake_integer("m", m), kbake_integer("n", n),
                                   kbake_integer("k", k)};
    const kbake_query query = {"gemm",  device.arch.c_str(), device.num_cu,
                               problem, std::size(problem),  device.name.c_str()};
    const kbake_solution *solution;
    kbake_error error;
    if (kbake_select(library, &query, &solution, &error) != KBAKE_OK)
        throw std::runtime_error(error.message);
    return {solution, kbake_solution_free};
}

// This serves any solver whose caller gives only pointers.
static void launch(const kbake_solution &solution, std::map<std::string, void *> pointers) {
    pointers["workspace"] = solution.workspace_bytes ? gpu::allocate(size_t(solution.workspace_bytes)) : nullptr;
    for (size_t number = 0; number < solution.kernel_count; number++) {
        const kbake_kernel &kernel = solution.kernels[number];
        if (!kernel.args)
            throw std::runtime_error("the archive does not say what its kernels take; build it again");
        std::vector<void *> values;
        for (const kbake_argument *arg = kernel.args; arg < kernel.args + kernel.arg_count; arg++) {
            // The runtime copies the first `size` bytes of a value, which on a little-endian host are the right ones.
            if (arg->source == KBAKE_FROM_EXPRESSION)
                values.push_back(const_cast<int64_t *>(&arg->value));
            else
                values.push_back(&pointers.at(arg->name));
        }
        gpu::launch(kernel, values.data());
        std::cout << "launched " << kernel.entry << " on " << kernel.grid[0] << "x" << kernel.grid[1] << " blocks\n";
    }
}

// Small integers make every sum exact, in whatever order it is taken.
static Matrix random_matrix(size_t elements, std::mt19937 &random) {
    Matrix matrix(elements);
    std::generate(matrix.begin(), matrix.end(), [&] { return float(int(random() % 7) - 3); });
    return matrix;
}

static void *to_gpu(const Matrix &matrix) {
    void *memory = gpu::allocate(matrix.size() * sizeof(float));
    gpu::copy(memory, matrix.data(), matrix.size() * sizeof(float));
    return memory;
}

static Matrix product_on_cpu(const Matrix &a, const Matrix &b, size_t m, size_t n, size_t k) {
    Matrix c(m * n);
    for (size_t row = 0; row < m; row++) {
        for (size_t step = 0; step < k; step++) {
            for (size_t column = 0; column < n; column++)
                c[row * n + column] += a[row * k + step] * b[step * n + column];
        }
    }
    return c;
}

static void run(const char *path, size_t m, size_t n, size_t k) {
    const Library library = open_library(path);
    const gpu::Device device = gpu::current_device();
    const Solution solution = select_gemm(library.get(), device, int64_t(m), int64_t(n), int64_t(k));
    std::cout << device.arch << " with " << device.num_cu << " CUs gets the " << solution->origin << " config";
    for (size_t number = 0; number < solution->config_count; number++)
        std::cout << " " << solution->config[number].name << "=" << solution->config[number].integer;
    std::cout << "\n";

    std::mt19937 random;
    const Matrix a = random_matrix(m * k, random);
    const Matrix b = random_matrix(k * n, random);
    Matrix c = random_matrix(m * n, random);
    void *c_on_gpu = to_gpu(c);
    launch(*solution, {{"a", to_gpu(a)}, {"b", to_gpu(b)}, {"c", c_on_gpu}});
    gpu::copy(c.data(), c_on_gpu, c.size() * sizeof(float));
    if (c != product_on_cpu(a, b, m, n, k))
        throw std::runtime_error("the product is not the CPU's");
    std::cout << "the product is right\n";
}

int main(int argc, char **argv) {
    if (argc != 5) {
        std::cerr << "usage: gemm PACKAGE M N K\n";
        return 2;
    }
    try {
        run(argv[1], std::stoul(argv[2]), std::stoul(argv[3]), std::stoul(argv[4]));
    } catch (const std::exception &error) {
        std::cerr << "gemm: " << error.what() << "\n";
        return 1;
    }
}
