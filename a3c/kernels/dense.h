/* Dense layers with an activation between them, forward and backward. numpy_mlp.py is the plain version.
 *
 * Samples go through all layers a block at a time, so that they stay in the nearest cache. Within a block, a
 * row holds one unit of every sample. So vectors run across samples, and weights are read where they lie.
 */
#pragma once

#include <math.h>

#include "arrays.h"
#include "vectors.h"

#define VECTORS 2
#define BLOCK (VECTORS * LANES)       /* samples */
#define TILE (LANES == 16 ? 8 : 6)    /* as many rows of sums as the registers hold */
#define MAX_LAYERS 16
#define NORM_EPSILON 1e-6f

#define EACH_VECTOR for (int v = 0; v < VECTORS; v++)

typedef union {
    Vector vectors[VECTORS];
    float samples[BLOCK];
} Row;

typedef struct {
    Matrix weight; /* [outputs, inputs] */
    Matrix bias;
} Layer;

enum { TANH, NORM_RELU };

typedef struct {
    Layer layers[MAX_LAYERS];
    int depth, activation;
} Tower;

/* The rows that a block keeps of a layer's inputs. A norm adds the values before the ReLU, and its scale. */
static Py_ssize_t rows_before(const Tower *tower, int layer) {
    Py_ssize_t width = tower->layers[layer].weight.columns;
    return layer && tower->activation == NORM_RELU ? 2 * width + 1 : width;
}

static Py_ssize_t rows_kept(const Tower *tower) {
    Py_ssize_t rows = 0;
    for (int layer = 0; layer < tower->depth; layer++) rows += rows_before(tower, layer);
    return rows;
}

/* A weight's gradient is summed in strips of BLOCK columns. One more strip is for the bias. */
static Py_ssize_t rows_of_gradient(Layer layer) {
    return ((layer.weight.columns + BLOCK - 1) / BLOCK + 1) * layer.weight.rows;
}

/* Always inlined, so that `count` is a constant and the sums can live in registers. */
static inline __attribute__((always_inline)) void add_tile(Row *sums, Matrix left, const Row *right,
                                                           Py_ssize_t first, const int count) {
    Vector tile[TILE][VECTORS];
    for (int row = 0; row < count; row++) EACH_VECTOR tile[row][v] = sums[first + row].vectors[v];
    for (Py_ssize_t k = 0; k < left.columns; k++)
        for (int row = 0; row < count; row++)
            EACH_VECTOR tile[row][v] += AT(left, first + row, k) * right[k].vectors[v];
    for (int row = 0; row < count; row++) EACH_VECTOR sums[first + row].vectors[v] = tile[row][v];
}

/* sums += left @ right */
static void add_product(Row *sums, Matrix left, const Row *right) {
    Py_ssize_t first = 0;
    for (; first + TILE <= left.rows; first += TILE) add_tile(sums, left, right, first, TILE);
    for (; first + 2 <= left.rows; first += 2) add_tile(sums, left, right, first, 2);
    if (first < left.rows) add_tile(sums, left, right, first, 1);
}

static Matrix as_matrix(const Row *rows, Py_ssize_t count) {
    return (Matrix){(char *)rows, count, BLOCK, sizeof(Row), sizeof(float)};
}

/* Takes the block of samples from `first` on. What lies past the last sample is 0. */
static void gather(Row *rows, Matrix samples, Py_ssize_t first) {
    Py_ssize_t count = Py_MIN(BLOCK, samples.rows - first);
    if (count < BLOCK) memset(rows, 0, samples.columns * sizeof(Row));
    copy(rows_of(transposed(as_matrix(rows, samples.columns)), 0, count), rows_of(samples, first, count));
}

static void scatter(const Row *rows, Matrix samples, Py_ssize_t first) {
    Py_ssize_t count = Py_MIN(BLOCK, samples.rows - first);
    copy(rows_of(samples, first, count), rows_of(transposed(as_matrix(rows, samples.columns)), 0, count));
}

static void activate(int activation, Row *x, Py_ssize_t width) {
    if (activation == TANH) {
        for (Py_ssize_t unit = 0; unit < width; unit++)
            EACH_VECTOR x[unit].vectors[v] = tanh_of(x[unit].vectors[v]);
        return;
    }
    Row *normed = x + width, *scale = normed + width, squares = {0};
    for (Py_ssize_t unit = 0; unit < width; unit++)
        EACH_VECTOR squares.vectors[v] += x[unit].vectors[v] * x[unit].vectors[v];
    for (int i = 0; i < BLOCK; i++) scale->samples[i] = 1 / sqrtf(squares.samples[i] / width + NORM_EPSILON);
    for (Py_ssize_t unit = 0; unit < width; unit++) EACH_VECTOR {
        normed[unit].vectors[v] = x[unit].vectors[v] * scale->vectors[v];
        x[unit].vectors[v] = relu(normed[unit].vectors[v]);
    }
}

/* From the gradient of what `activate` left in `x` to that of what it found there. */
static void back_through_activation(int activation, const Row *x, Row *gradient, Py_ssize_t width) {
    if (activation == TANH) {
        for (Py_ssize_t unit = 0; unit < width; unit++)
            EACH_VECTOR gradient[unit].vectors[v] *= 1 - x[unit].vectors[v] * x[unit].vectors[v];
        return;
    }
    const Row *normed = x + width, *scale = normed + width;
    Row along = {0};
    for (Py_ssize_t unit = 0; unit < width; unit++)
        EACH_VECTOR along.vectors[v] += gradient[unit].vectors[v] * x[unit].vectors[v];
    EACH_VECTOR along.vectors[v] /= (float)width;
    for (Py_ssize_t unit = 0; unit < width; unit++) EACH_VECTOR {
        Vector own = normed[unit].vectors[v], passed = where(own > 0, gradient[unit].vectors[v], (Vector){0});
        gradient[unit].vectors[v] = (passed - own * along.vectors[v]) * scale->vectors[v];
    }
}

/* `kept` begins with the inputs, and has room for `rows_kept`. */
static void forward_block(const Tower *tower, Row *kept, Row *outputs) {
    for (int depth = 0; depth < tower->depth; depth++) {
        Layer layer = tower->layers[depth];
        bool is_last = depth == tower->depth - 1;
        Row *sums = is_last ? outputs : kept + rows_before(tower, depth);
        for (Py_ssize_t unit = 0; unit < layer.weight.rows; unit++)
            EACH_VECTOR sums[unit].vectors[v] = (Vector){0} + AT(layer.bias, unit, 0);
        add_product(sums, layer.weight, kept);
        if (!is_last) activate(tower->activation, sums, layer.weight.rows);
        kept = sums;
    }
}

/* This product sums over the samples, so here the vectors run across the inputs. */
static void add_to_gradient(Layer layer, const Row *inputs, const Row *d_sums, Row *strips) {
    Py_ssize_t units = layer.weight.rows;
    Row by_sample[BLOCK];
    for (Py_ssize_t first = 0; first < layer.weight.columns; first += BLOCK, strips += units) {
        gather(by_sample, as_matrix(inputs, layer.weight.columns), first);
        add_product(strips, as_matrix(d_sums, units), by_sample);
    }
    for (Py_ssize_t unit = 0; unit < units; unit++)
        EACH_VECTOR strips[unit].vectors[v] += d_sums[unit].vectors[v];
}

static void write_gradient(const Row *strips, Layer gradient) {
    Py_ssize_t units = gradient.weight.rows;
    for (Py_ssize_t first = 0; first < gradient.weight.columns; first += BLOCK, strips += units)
        scatter(strips, transposed(gradient.weight), first);
    for (Py_ssize_t unit = 0; unit < units; unit++) {
        float sum = 0;
        for (int i = 0; i < BLOCK; i++) sum += strips[unit].samples[i];
        AT(gradient.bias, unit, 0) = sum;
    }
}

/* `gradient` begins as that of the outputs. It and `spare` have room for the widest layer.
 * The weights' gradients are added to `strips`, last layer first, unless that is NULL.
 * Returns the gradient of the first layer's sums, or with `to_inputs` that of its inputs. */
static Row *backward_block(const Tower *tower, const Row *kept, Row *gradient, Row *spare, Row *strips,
                           bool to_inputs) {
    kept += rows_kept(tower);
    for (int depth = tower->depth - 1; depth >= 0; depth--) {
        Layer layer = tower->layers[depth];
        kept -= rows_before(tower, depth);
        if (strips) {
            add_to_gradient(layer, kept, gradient, strips);
            strips += rows_of_gradient(layer);
        }
        if (!depth && !to_inputs) break;
        Row *d_inputs = memset(spare, 0, layer.weight.columns * sizeof(Row));
        add_product(d_inputs, transposed(layer.weight), gradient);
        if (depth) back_through_activation(tower->activation, kept, d_inputs, layer.weight.columns);
        spare = gradient, gradient = d_inputs;
    }
    return gradient;
}
