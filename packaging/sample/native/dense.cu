extern "C" __global__ void dense(
    const float *weights, const float *bias, const float *input, float *output, int rows, int columns) {
    int row = blockIdx.x * blockDim.x + threadIdx.x;
    if (row >= rows) return;
    float sum = bias[row];
    for (int i = 0; i < columns; i++) sum += weights[(size_t)row * columns + i] * input[i];
    output[row] = sum > 0 ? sum : 0;
}
