/* About the least code that a library can hold. */
int add(int a, int b) { return a + b; }

int clamp(int value, int low, int high) {
    if (value < low) return low;
    return value > high ? high : value;
}

double dot(const double *a, const double *b, int count) {
    double sum = 0;
    for (int i = 0; i < count; i++) sum += a[i] * b[i];
    return sum;
}
