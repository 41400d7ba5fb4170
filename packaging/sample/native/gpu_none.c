#include "layer.h"

int sample_has_gpu_support(void) { return 0; }

sample_status gpu_load(const layer *model, int device, gpu_layer **made) { return SAMPLE_NO_GPU_SUPPORT; }

sample_status gpu_run(const gpu_layer *loaded, const float *input, float *output) { return SAMPLE_NO_GPU_SUPPORT; }

void gpu_release(gpu_layer *loaded) {}
