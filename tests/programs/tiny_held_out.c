/* A second library of three functions, for the held-out part of the accuracy benchmark. */
unsigned hash(const char *text) {
    unsigned value = 5381;
    while (*text) value = value * 33 + (unsigned char)*text++;
    return value;
}

float lerp(float from, float to, float t) { return from + (to - from) * t; }

long gcd(long a, long b) { return b ? gcd(b, a % b) : a; }
