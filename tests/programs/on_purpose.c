/* A healthy library that looks guilty: volatile, setjmp, and two functions left unoptimized on purpose. */
#include <setjmp.h>
#include <stdlib.h>
#include <string.h>

#ifdef __clang__
#define UNOPTIMIZED __attribute__((optnone, noinline))
#else
#define UNOPTIMIZED __attribute__((optimize("O0"), noinline))
#endif

UNOPTIMIZED void wipe(char *secret, int size) {
    for (int i = 0; i < size; i++) secret[i] = 0;
}

UNOPTIMIZED int same_in_constant_time(const char *a, const char *b, int size) {
    int difference = 0;
    for (int i = 0; i < size; i++) difference |= a[i] ^ b[i];
    return difference == 0;
}

int spin(int rounds) {
    volatile int sum = 0;
    for (volatile int i = 0; i < rounds; i++) sum += i;
    return sum;
}

double two_sum_error(double a, double b) {
    volatile double sum = a + b;
    volatile double b_part = sum - a;
    volatile double a_part = sum - b_part;
    return (a - a_part) + (b - b_part);
}

int guarded(int (*step)(jmp_buf *, int), int count) {
    jmp_buf escape;
    volatile int done = 0;
    if (setjmp(escape)) return -done;
    while (done < count) done += step(&escape, done);
    return done;
}

char *join(const char *left, const char *right) {
    size_t a = strlen(left), b = strlen(right);
    char *both = malloc(a + b + 1);
    if (both) memcpy((char *)memcpy(both, left, a) + a, right, b + 1);
    return both;
}

void sort(int *values, int count) {
    for (int i = 1; i < count; i++) {
        int value = values[i], at = i;
        for (; at > 0 && values[at - 1] > value; at--) values[at] = values[at - 1];
        values[at] = value;
    }
}

int search(const int *values, int count, int wanted) {
    int low = 0, high = count;
    while (low < high) {
        int middle = low + (high - low) / 2;
        if (values[middle] < wanted) low = middle + 1; else high = middle;
    }
    return low;
}

unsigned crc(const unsigned char *data, int size) {
    unsigned value = ~0u;
    for (int i = 0; i < size; i++) {
        value ^= data[i];
        for (int bit = 0; bit < 8; bit++) value = (value >> 1) ^ (0xEDB88320u & -(value & 1));
    }
    return ~value;
}

int count_words(const char *text) {
    int words = 0, inside = 0;
    for (; *text; text++) {
        words += !inside && *text != ' ';
        inside = *text != ' ';
    }
    return words;
}
