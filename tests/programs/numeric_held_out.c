/* Other numeric shapes, which no threshold was tuned on. */
#include <stdint.h>

typedef struct { float x, y, z, mass; } Body;
typedef struct { int rows, columns; double *data; } Matrix;

void advance(Body *bodies, const Body *speeds, unsigned n, float step) {
    for (unsigned i = 0; i < n; i++) {
        bodies[i].x += speeds[i].x * step;
        bodies[i].y += speeds[i].y * step;
    }
}
double trace(const Matrix *m) {
    double sum = 0;
    for (int i = 0; i < m->rows; i++) sum += m->data[i * m->columns + i];
    return sum;
}
void solve_upper(int n, double u[][64], double *b) {
    for (int i = n - 1; i >= 0; i--) {
        for (int j = i + 1; j < n; j++) b[i] -= u[i][j] * b[j];
        b[i] /= u[i][i];
    }
}
void gather(int64_t n, const int64_t *index, const double *from, double *to) {
    for (int64_t i = 0; i < n; i++) to[i] = from[index[i]];
}
void to_grey(const uint8_t *rgb, uint8_t *grey, int width, int height) {
    for (int p = 0; p < width * height; p++) grey[p] = (77 * rgb[3 * p] + 150 * rgb[3 * p + 1] + 29 * rgb[3 * p + 2]) >> 8;
}
void rectify(float *v, int n) {
    for (float *end = v + n; v < end; v++) *v = *v > 0 ? *v : 0;
}
int edit_distance(const char *a, int n, const char *b, int m, int d[][128]) {
    for (int i = 1; i <= n; i++)
        for (int j = 1; j <= m; j++) {
            int best = d[i - 1][j] < d[i][j - 1] ? d[i - 1][j] : d[i][j - 1];
            d[i][j] = a[i - 1] == b[j - 1] ? d[i - 1][j - 1] : best + 1;
        }
    return d[n][m];
}
void wave(int n, const double *before, const double *now, double *next, double c) {
    for (int i = 1; i < n - 1; i++) next[i] = 2 * now[i] - before[i] + c * (now[i + 1] - 2 * now[i] + now[i - 1]);
}
void butterfly(float *re, float *im, const float *wr, const float *wi, int half) {
    for (int k = 0; k < half; k++) {
        re[k + half] = re[k] - (wr[k] * re[k + half] - wi[k] * im[k + half]);
        im[k + half] = im[k] - (wr[k] * im[k + half] + wi[k] * re[k + half]);
    }
}
void dequantize(const int8_t *q, const float *scales, float *out, short blocks) {
    for (short b = 0; b < blocks; b++)
        for (short i = 0; i < 32; i++) out[b * 32 + i] = q[b * 32 + i] * scales[b];
}
