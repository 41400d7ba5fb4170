/* Runs the kernel through CUDA's driver API. The driver is opened on demand, so the library loads without one. */
#include <stdlib.h>

#include "layer.h"

#ifdef _WIN32
#include <windows.h>
#define open_driver() ((void *)LoadLibraryExA("nvcuda.dll", NULL, LOAD_LIBRARY_SEARCH_SYSTEM32))
#define find(library, name) ((void *)GetProcAddress(library, name))
#else
#include <dlfcn.h>
#define open_driver() dlopen("libcuda.so.1", RTLD_NOW)
#define find dlsym
#endif

extern const unsigned char sample_kernel[];

typedef unsigned long long address;
enum { WEIGHTS, BIAS, INPUT_VALUES, OUTPUT_VALUES, BUFFERS, THREADS = 128 };

typedef struct {
    int (*init)(unsigned);
    int (*get_device)(int *, int);
    int (*retain_context)(void **, int);
    int (*release_context)(int);
    int (*set_context)(void *);
    int (*load_module)(void **, const void *);
    int (*unload_module)(void *);
    int (*get_function)(void **, void *, const char *);
    int (*allocate)(address *, size_t);
    int (*free)(address);
    int (*upload)(address, const void *, size_t);
    int (*download)(void *, address, size_t);
    int (*launch)(void *, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, void *, void **, void **);
} driver;

struct gpu_layer {
    driver cuda;
    int device, rows, columns;
    void *context, *module, *kernel;
    address buffers[BUFFERS];
};

int sample_has_gpu_support(void) { return 1; }

static int load_driver(driver *cuda) {
    void *library = open_driver();
#define BIND(member, name) ((*(void **)&cuda->member = find(library, name)) != NULL)
    return library && BIND(init, "cuInit") && BIND(get_device, "cuDeviceGet") &&
           BIND(retain_context, "cuDevicePrimaryCtxRetain") && BIND(release_context, "cuDevicePrimaryCtxRelease_v2") &&
           BIND(set_context, "cuCtxSetCurrent") && BIND(load_module, "cuModuleLoadData") &&
           BIND(unload_module, "cuModuleUnload") && BIND(get_function, "cuModuleGetFunction") &&
           BIND(allocate, "cuMemAlloc_v2") && BIND(free, "cuMemFree_v2") && BIND(upload, "cuMemcpyHtoD_v2") &&
           BIND(download, "cuMemcpyDtoH_v2") && BIND(launch, "cuLaunchKernel");
}

static sample_status prepare(gpu_layer *gpu, const layer *model, int device) {
    const driver *cuda = &gpu->cuda;
    size_t row = model->columns * sizeof(float), column = model->rows * sizeof(float);
    size_t sizes[BUFFERS] = {row * model->rows, column, row, column};
    if (!load_driver(&gpu->cuda)) return SAMPLE_NO_DRIVER;
    if (cuda->init(0) || cuda->get_device(&gpu->device, device)) return SAMPLE_NO_SUCH_DEVICE;
    int failed = cuda->retain_context(&gpu->context, gpu->device) || cuda->set_context(gpu->context) ||
                 cuda->load_module(&gpu->module, sample_kernel) || cuda->get_function(&gpu->kernel, gpu->module, "dense");
    for (int i = 0; i < BUFFERS && !failed; i++) failed = cuda->allocate(&gpu->buffers[i], sizes[i]);
    failed = failed || cuda->upload(gpu->buffers[WEIGHTS], model->weights, sizes[WEIGHTS]) ||
             cuda->upload(gpu->buffers[BIAS], model->bias, sizes[BIAS]);
    return failed ? SAMPLE_GPU_FAILED : SAMPLE_OK;
}

sample_status gpu_load(const layer *model, int device, gpu_layer **made) {
    if (!(*made = calloc(1, sizeof **made))) return SAMPLE_NO_MEMORY;
    (*made)->rows = model->rows;
    (*made)->columns = model->columns;
    return prepare(*made, model, device);
}

sample_status gpu_run(const gpu_layer *loaded, const float *input, float *output) {
    gpu_layer gpu = *loaded;
    address *buffers = gpu.buffers;
    void *arguments[] = {
        &buffers[WEIGHTS], &buffers[BIAS], &buffers[INPUT_VALUES], &buffers[OUTPUT_VALUES], &gpu.rows, &gpu.columns};
    unsigned blocks = (gpu.rows + THREADS - 1) / THREADS;
    int failed = gpu.cuda.set_context(gpu.context) ||
                 gpu.cuda.upload(buffers[INPUT_VALUES], input, gpu.columns * sizeof(float)) ||
                 gpu.cuda.launch(gpu.kernel, blocks, 1, 1, THREADS, 1, 1, 0, NULL, arguments, NULL) ||
                 gpu.cuda.download(output, buffers[OUTPUT_VALUES], gpu.rows * sizeof(float));
    return failed ? SAMPLE_GPU_FAILED : SAMPLE_OK;
}

void gpu_release(gpu_layer *gpu) {
    if (gpu && gpu->context) {
        gpu->cuda.set_context(gpu->context);
        for (int i = 0; i < BUFFERS; i++)
            if (gpu->buffers[i]) gpu->cuda.free(gpu->buffers[i]);
        if (gpu->module) gpu->cuda.unload_module(gpu->module);
        gpu->cuda.release_context(gpu->device);
    }
    free(gpu);
}
