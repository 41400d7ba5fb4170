/* Loops, stencils, arrays of several dimensions and table look-ups. */
#include <stddef.h>
#include <stdint.h>

double dot(const double *a, const double *b, int n) {
    double sum = 0;
    for (int i = 0; i < n; i++) sum += a[i] * b[i];
    return sum;
}
void scale_add(size_t n, float factor, const float *x, float *y) {
    for (size_t i = 0; i < n; i++) y[i] += factor * x[i];
}
void product(int n, const double *a, const double *b, double *c) {
    for (int i = 0; i < n; i++)
        for (int j = 0; j < n; j++)
            for (int k = 0; k < n; k++) c[i * n + j] += a[i * n + k] * b[k * n + j];
}
void laplace(int rows, int columns, double in[rows][columns], double out[rows][columns]) {
    for (int i = 1; i < rows - 1; i++)
        for (int j = 1; j < columns - 1; j++)
            out[i][j] = in[i - 1][j] + in[i + 1][j] + in[i][j - 1] + in[i][j + 1] - 4 * in[i][j];
}
void translate(const uint8_t *table, const uint8_t *in, uint8_t *out, long n) {
    for (long i = 0; i < n; i++) out[i] = table[in[i]];
}
static float cube[16][16][16], smoothed[16][16][16];
void smooth(void) {
    for (int x = 1; x < 15; x++)
        for (int y = 1; y < 15; y++)
            for (int z = 1; z < 15; z++) smoothed[x][y][z] = (cube[x - 1][y][z] + cube[x][y + 1][z] + cube[x][y][z]) / 3;
}
void histogram(const uint16_t *values, int n, int *counts) {
    for (int i = 0; i < n; i++) counts[values[i] >> 4]++;
}
void transpose(int n, int m, float **from, float **to) {
    for (int i = 0; i < n; i++)
        for (int j = 0; j < m; j++) to[j][i] = from[i][j];
}
double horner(const double *coefficients, int degree, double x) {
    double y = coefficients[degree];
    while (degree--) y = y * x + coefficients[degree];
    return y;
}
void sparse_product(int rows, const int *starts, const int *columns, const double *values, const double *x, double *y) {
    for (int row = 0; row < rows; row++)
        for (int at = starts[row]; at < starts[row + 1]; at++) y[row] += values[at] * x[columns[at]];
}
uint32_t checksum(const uint32_t *table, const uint8_t *data, size_t n) {
    uint32_t crc = ~0u;
    while (n--) crc = table[(crc ^ *data++) & 255] ^ crc >> 8;
    return ~crc;
}
void convolve(const float *signal, int n, const float *taps, int width, float *out) {
    for (int i = 0; i + width <= n; i++)
        for (int k = 0; k < width; k++) out[i] += signal[i + k] * taps[k];
}
void prefix_sums(long *values, int n) {
    for (int i = 1; i < n; i++) values[i] += values[i - 1];
}
void fill(double *values, int n, double value) {
    for (int i = 0; i < n; i++) values[i] = value;
}
void add(int n, const int *a, const int *b, int *c) {
    for (int i = 0; i < n; i++) c[i] = a[i] + b[i];
}
