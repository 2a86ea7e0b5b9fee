/* A program that calls MIOpen as PyTorch does, for each line of its input. It shares no code with kbake.
 *
 *     cc -rdynamic miopen_find.c -lMIOpen -o find
 *     MIOPEN_LOG_LEVEL=6 ./find gfx90a 104 [benchmark] < resnet50.txt
 *
 * It takes 2D FP32 convolutions and batch norms, with the flags of resnet50.txt. The HIP functions below replace the
 * runtime's, so that no GPU is needed. It fails if a call fails, or if MIOpen loads anything but an ELF file. */

/* miopen.h uses this name without `struct`, as only C++ allows. */
typedef struct miopenTensorArgument_t miopenTensorArgument_t;

#define __HIP_PLATFORM_AMD__
#include <hip/hip_runtime_api.h>
#include <miopen/miopen.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char *target_id;
static int num_cu;
static bool is_benchmark;
static float ONE = 1, ZERO = 0;
static const size_t MEMORY = (size_t)64 << 30;

hipError_t hipGetDeviceProperties(hipDeviceProp_t *properties, int device) {
    *properties = (hipDeviceProp_t){.multiProcessorCount = num_cu, .warpSize = target_id[3] == '9' ? 64 : 32};
    return snprintf(properties->gcnArchName, sizeof properties->gcnArchName, "%s", target_id) < 0;
}

hipError_t hipDeviceGetAttribute(int *value, hipDeviceAttribute_t attribute, int device) {
    *value = attribute == hipDeviceAttributeMultiprocessorCount       ? num_cu
             : attribute == hipDeviceAttributeWarpSize                ? (target_id[3] == '9' ? 64 : 32)
             : attribute == hipDeviceAttributeMaxSharedMemoryPerBlock ? 65536
                                                                      : __INT_MAX__;
    return hipSuccess;
}

hipError_t hipMemGetInfo(size_t *unused, size_t *total) {
    *unused = *total = MEMORY;
    return hipSuccess;
}

hipError_t hipGetDevice(int *device) {
    *device = 0;
    return hipSuccess;
}

hipError_t hipEventElapsedTime(float *milliseconds, hipEvent_t start, hipEvent_t stop) {
    *milliseconds = 1;
    return hipSuccess;
}

hipError_t hipModuleLoadData(hipModule_t *module, const void *image) {
    *module = NULL;
    return memcmp(image, "\177ELF", 4) == 0 ? hipSuccess : hipErrorInvalidImage;
}

/* The assembler's name for each function is the real one, so that its parameters need not be repeated. */
#define SUCCEEDS(name)                                                                                                 \
    int succeeding_##name(void) __asm__(#name);                                                                        \
    int succeeding_##name(void) { return 0; }

SUCCEEDS(hipInit)
SUCCEEDS(hipGetLastError)
SUCCEEDS(hipModuleUnload)
SUCCEEDS(hipSetDevice)
SUCCEEDS(hipStreamCreateWithFlags)
SUCCEEDS(hipStreamSynchronize)
SUCCEEDS(hipEventCreate)
SUCCEEDS(hipEventCreateWithFlags)
SUCCEEDS(hipEventRecord)
SUCCEEDS(hipEventSynchronize)
SUCCEEDS(hipEventDestroy)
SUCCEEDS(hipMemsetAsync)
SUCCEEDS(hipModuleGetFunction)
SUCCEEDS(hipExtModuleLaunchKernel)
SUCCEEDS(rocblas_create_handle)
SUCCEEDS(rocblas_set_stream)
SUCCEEDS(rocblas_gemm_ex)
SUCCEEDS(rocblas_gemm_strided_batched_ex)

static int flag(const char *line, const char *name) {
    const char *found = strstr(line, name);
    return found ? (int)strtol(found + strlen(name), NULL, 10) : 0;
}

static miopenTensorDescriptor_t tensor(int n, int c, int h, int w) {
    miopenTensorDescriptor_t descriptor = NULL;
    miopenCreateTensorDescriptor(&descriptor);
    miopenSet4dTensorDescriptor(descriptor, miopenFloat, n, c, h, w);
    return descriptor;
}

static int find(miopenHandle_t handle, const char *line) {
    miopenConvolutionDescriptor_t conv = NULL;
    miopenCreateConvolutionDescriptor(&conv);
    miopenInitConvolutionDescriptor(conv, miopenConvolution, flag(line, " -p "), flag(line, " -q "), flag(line, " -u "),
                                    flag(line, " -v "), 1, 1);
    miopenTensorDescriptor_t x = tensor(flag(line, " -n "), flag(line, " -c "), flag(line, " -H "), flag(line, " -W "));
    miopenTensorDescriptor_t w = tensor(flag(line, " -k "), flag(line, " -c "), flag(line, " -y "), flag(line, " -x "));
    int n = 0, c = 0, height = 0, width = 0, count = 0;
    miopenGetConvolutionForwardOutputDim(conv, x, w, &n, &c, &height, &width);
    miopenTensorDescriptor_t y = tensor(n, c, height, width);
    const int wanted = flag(line, " -F ") ? flag(line, " -F ") : 7;
    if (is_benchmark)
        miopenSetConvolutionFindMode(conv, miopenConvolutionFindModeNormal);
    miopenConvAlgoPerf_t best;
    void *data = &best;
    size_t room = 0;
    int failed = 0;
    if (wanted & 1)
        failed |= miopenConvolutionForwardGetWorkSpaceSize(handle, w, x, conv, y, &room) ||
                  miopenFindConvolutionForwardAlgorithm(handle, x, data, w, data, conv, y, data, 1, &count, &best, data,
                                                        room, is_benchmark) ||
                  miopenConvolutionForward(handle, &ONE, x, data, w, data, conv, best.fwd_algo, &ZERO, y, data, data,
                                           best.memory);
    if (wanted & 2)
        failed |= miopenConvolutionBackwardDataGetWorkSpaceSize(handle, y, w, conv, x, &room) ||
                  miopenFindConvolutionBackwardDataAlgorithm(handle, y, data, w, data, conv, x, data, 1, &count, &best,
                                                             data, room, is_benchmark) ||
                  miopenConvolutionBackwardData(handle, &ONE, y, data, w, data, conv, best.bwd_data_algo, &ZERO, x,
                                                data, data, best.memory);
    if (wanted & 4)
        failed |= miopenConvolutionBackwardWeightsGetWorkSpaceSize(handle, y, x, conv, w, &room) ||
                  miopenFindConvolutionBackwardWeightsAlgorithm(handle, y, data, x, data, conv, w, data, 1, &count,
                                                                &best, data, room, is_benchmark) ||
                  miopenConvolutionBackwardWeights(handle, &ONE, y, data, x, data, conv, best.bwd_weights_algo, &ZERO,
                                                   w, data, data, best.memory);
    return failed;
}

static int normalise(miopenHandle_t handle, const char *line) {
    miopenTensorDescriptor_t x = tensor(flag(line, " -n "), flag(line, " -c "), flag(line, " -H "), flag(line, " -W "));
    miopenTensorDescriptor_t scale = tensor(1, flag(line, " -c "), 1, 1);
    void *data = &x;
    if (flag(line, " --forw ") == 2)
        return miopenBatchNormalizationForwardInference(handle, miopenBNSpatial, &ONE, &ZERO, x, data, x, data, scale,
                                                        data, data, data, data, 1e-5);
    return miopenBatchNormalizationForwardTraining(handle, miopenBNSpatial, &ONE, &ZERO, x, data, x, data, scale, data,
                                                   data, 0.1, data, data, 1e-5, data, data) ||
           miopenBatchNormalizationBackward(handle, miopenBNSpatial, &ONE, &ZERO, &ONE, &ZERO, x, data, x, data, x,
                                            data, scale, data, data, data, 1e-5, data, data);
}

int main(int count, char **arguments) {
    if (count < 3)
        return 2;
    is_benchmark = count > 3;
    target_id = arguments[1];
    num_cu = (int)strtol(arguments[2], NULL, 10);
    miopenHandle_t handle = NULL;
    int failures = miopenCreate(&handle);
    char line[1024];
    while (fgets(line, sizeof line, stdin))
        if (strstr(line, "MIOpenDriver conv "))
            failures += find(handle, line);
        else if (strstr(line, "MIOpenDriver bnorm "))
            failures += normalise(handle, line);
    return failures != 0;
}
