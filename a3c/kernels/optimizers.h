/* The optimisers, which take NumPy many passes. optim.py has the plain versions. */
#pragma once

#include <math.h>

#include "arrays.h"

static void rmsprop_step(float *restrict squares, const float *gradient, float *restrict delta,
                         Py_ssize_t size, float decay, float epsilon, float factor) {
    for (Py_ssize_t i = 0; i < size; i++) {
        float square = decay * squares[i] + (1 - decay) * gradient[i] * gradient[i];
        squares[i] = square;
        delta[i] = factor * gradient[i] / sqrtf(square + epsilon);
    }
}

static void adam_step(float *restrict means, float *restrict squares, const float *gradient,
                      float *restrict delta, Py_ssize_t size, float mean_rate, float square_rate,
                      float epsilon, float factor) {
    for (Py_ssize_t i = 0; i < size; i++) {
        float mean = (1 - mean_rate) * means[i] + mean_rate * gradient[i];
        float square = (1 - square_rate) * squares[i] + square_rate * gradient[i] * gradient[i];
        means[i] = mean, squares[i] = square;
        delta[i] = factor * mean / (sqrtf(square) + epsilon);
    }
}
