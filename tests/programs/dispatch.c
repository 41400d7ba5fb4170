/* Kernels behind a run-time test, in the ways that libraries write them. */
#include <stddef.h>

#define LOOP for (size_t i = 0; i < n; i++) out[i] = a[i] * b[i] + out[i];
#define ARGUMENTS float *restrict out, const float *a, const float *b, size_t n

static void plain(ARGUMENTS) { LOOP }
static float table[64];

#ifdef __x86_64__
#include <cpuid.h>
__attribute__((target("avx2,fma"), noinline)) static void wide(ARGUMENTS) { LOOP }
static int has_wide(void) {
    unsigned a, b, c, d;
    return __get_cpuid_count(7, 0, &a, &b, &c, &d) && (b & bit_AVX2);
}
#else
unsigned long getauxval(unsigned long);
__attribute__((noinline)) static void wide(ARGUMENTS) {
    /* sdot v0.4s, v1.16b, v2.16b */
    __asm__ volatile(".rept 8\n.inst 0x4e829420\n.endr" ::: "v0");
    LOOP
}
static int has_wide(void) { return getauxval(16) >> 20 & 1; }
#endif

static int use_wide;

__attribute__((used)) void multiply_add(ARGUMENTS) { (use_wide ? wide : plain)(out, a, b, n); }

__attribute__((constructor)) static void choose(void) {
    use_wide = has_wide();
    if (use_wide) wide(table, table + 16, table + 32, 16);
    else plain(table, table + 16, table + 32, 16);
}
