#ifndef SAMPLE_LAYER_H
#define SAMPLE_LAYER_H

#include "sample.h"

typedef struct {
    int rows, columns;
    float *weights, *bias;
} layer;

void dense_in_passes(const layer *model, const float *input, float *output);
void dense_fused(const layer *model, const float *input, float *output);
void dense_in_lanes(const layer *model, const float *input, float *output);

typedef struct gpu_layer gpu_layer;

sample_status gpu_load(const layer *model, int device, gpu_layer **made);
sample_status gpu_run(const gpu_layer *loaded, const float *input, float *output);
void gpu_release(gpu_layer *loaded);

#endif
