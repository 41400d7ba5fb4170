#include <stddef.h>

#include "layer.h"

static float relu(float value) { return value > 0 ? value : 0; }

static float dot(const float *a, const float *b, int count) {
    float sum = 0;
    for (int i = 0; i < count; i++) sum += a[i] * b[i];
    return sum;
}

static const float *row_of(const layer *model, int row) { return model->weights + (size_t)row * model->columns; }

void dense_in_passes(const layer *model, const float *input, float *output) {
    for (int row = 0; row < model->rows; row++) output[row] = dot(row_of(model, row), input, model->columns);
    for (int row = 0; row < model->rows; row++) output[row] += model->bias[row];
    for (int row = 0; row < model->rows; row++) output[row] = relu(output[row]);
}

void dense_fused(const layer *model, const float *input, float *output) {
    for (int row = 0; row < model->rows; row++)
        output[row] = relu(dot(row_of(model, row), input, model->columns) + model->bias[row]);
}

void dense_in_lanes(const layer *model, const float *input, float *output) {
    int whole = model->columns / 4 * 4;
    for (int row = 0; row < model->rows; row++) {
        const float *weights = row_of(model, row);
        float lanes[4] = {0};
        for (int i = 0; i < whole; i += 4)
            for (int lane = 0; lane < 4; lane++) lanes[lane] += weights[i + lane] * input[i + lane];
        float rest = dot(weights + whole, input + whole, model->columns - whole);
        output[row] = relu(lanes[0] + lanes[1] + lanes[2] + lanes[3] + rest + model->bias[row]);
    }
}
