#include <stdlib.h>
#include <string.h>

#include "layer.h"

struct sample_session {
    layer model;
    int level;
    gpu_layer *gpu;
};

static float *copy_of(const float *values, size_t count) {
    float *copy = malloc(count * sizeof *copy);
    return copy ? memcpy(copy, values, count * sizeof *copy) : NULL;
}

sample_status sample_create(
    const float *weights, const float *bias, int rows, int columns, int level, const int *device, sample_session **made) {
    *made = NULL;
    if (level < 0 || level > 2) return SAMPLE_BAD_LEVEL;
    if (rows < 1 || columns < 1) return SAMPLE_BAD_SHAPE;
    sample_session *session = calloc(1, sizeof *session);
    if (!session) return SAMPLE_NO_MEMORY;
    session->model = (layer){rows, columns, copy_of(weights, (size_t)rows * columns), copy_of(bias, rows)};
    session->level = level;
    sample_status status = session->model.weights && session->model.bias ? SAMPLE_OK : SAMPLE_NO_MEMORY;
    if (status == SAMPLE_OK && device) status = gpu_load(&session->model, *device, &session->gpu);
    if (status == SAMPLE_OK)
        *made = session;
    else
        sample_destroy(session);
    return status;
}

sample_status sample_run(const sample_session *session, const float *input, float *output) {
    if (session->gpu) return gpu_run(session->gpu, input, output);
    (session->level == 0 ? dense_in_passes : session->level == 1 ? dense_fused : dense_in_lanes)(
        &session->model, input, output);
    return SAMPLE_OK;
}

void sample_destroy(sample_session *session) {
    if (!session) return;
    gpu_release(session->gpu);
    free(session->model.weights);
    free(session->model.bias);
    free(session);
}

const char *sample_describe(sample_status status) {
    switch (status) {
    case SAMPLE_OK: return "no error";
    case SAMPLE_BAD_LEVEL: return "the optimization level must be 0, 1 or 2";
    case SAMPLE_BAD_SHAPE: return "a layer needs at least one row and one column";
    case SAMPLE_NO_MEMORY: return "out of memory";
    case SAMPLE_NO_GPU_SUPPORT: return "this is the CPU package. For a GPU, install sample-gpu (Sample.Gpu on NuGet)";
    case SAMPLE_NO_DRIVER: return "no NVIDIA driver was found";
    case SAMPLE_NO_SUCH_DEVICE: return "there is no GPU with that id";
    default: return "the GPU could not run the kernel";
    }
}
