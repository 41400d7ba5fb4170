extern "C" __global__ void twice(float *values, int count) {
    if (threadIdx.x < count) values[threadIdx.x] *= 2;
}

extern "C" void launch(float *values, int count) { twice<<<1, count>>>(values, count); }
