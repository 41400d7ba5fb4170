#ifndef SAMPLE_H
#define SAMPLE_H

#if defined(_WIN32) && defined(SAMPLE_BUILDING)
#define SAMPLE_API __declspec(dllexport)
#elif defined(_WIN32)
#define SAMPLE_API __declspec(dllimport)
#else
#define SAMPLE_API __attribute__((visibility("default")))
#endif

typedef enum {
    SAMPLE_OK,
    SAMPLE_BAD_LEVEL,
    SAMPLE_BAD_SHAPE,
    SAMPLE_NO_MEMORY,
    SAMPLE_NO_GPU_SUPPORT,
    SAMPLE_NO_DRIVER,
    SAMPLE_NO_SUCH_DEVICE,
    SAMPLE_GPU_FAILED,
} sample_status;

typedef struct sample_session sample_session;

/* `weights` has `rows` rows of `columns` values. `device` points to a GPU's id, and is NULL for the CPU. */
SAMPLE_API sample_status sample_create(
    const float *weights, const float *bias, int rows, int columns, int level, const int *device, sample_session **made);
/* output = max(0, weights * input + bias) */
SAMPLE_API sample_status sample_run(const sample_session *session, const float *input, float *output);
SAMPLE_API void sample_destroy(sample_session *session);
SAMPLE_API int sample_has_gpu_support(void);
SAMPLE_API const char *sample_describe(sample_status status);

#endif
