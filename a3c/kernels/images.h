/* What NumPy does slowly to frames, since it reads every second pixel. transforms.py has the plain version. */
#pragma once

#include <stdint.h>

#include "arrays.h"

/* Sums each 2x2 block of one channel of one image. An odd last row or column is left out. */
static void halve_plane(const uint8_t *pixels, float *restrict sums, Py_ssize_t height, Py_ssize_t width) {
    for (Py_ssize_t row = 0; row + 1 < height; row += 2, sums += width / 2) {
        const uint8_t *upper = pixels + row * width, *lower = upper + width;
        for (Py_ssize_t i = 0; i < width / 2; i++)
            sums[i] = upper[2 * i] + upper[2 * i + 1] + lower[2 * i] + lower[2 * i + 1];
    }
}
