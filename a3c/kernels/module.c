/* The functions that Python calls. interface.py says what each does. */

#include "dense.h"
#include "images.h"
#include "optimizers.h"

/* Memory for rows, as a bytes object. It has room for one more, so that they can begin at a multiple. */
static PyObject *new_rows(Py_ssize_t count) {
    return PyBytes_FromStringAndSize(NULL, (count + 1) * sizeof(Row));
}

static Row *rows_in(PyObject *bytes) {
    return (Row *)(((uintptr_t)PyBytes_AsString(bytes) / sizeof(Row) + 1) * sizeof(Row));
}

static int read_layers(PyObject *arrays, Tower *tower, int (*read)(PyObject *, Matrix *)) {
    Py_ssize_t count = PyTuple_Size(arrays);
    if (count < 2 || count % 2 || count > 2 * MAX_LAYERS) {
        PyErr_SetString(PyExc_ValueError, "expected a tuple with a weight and a bias for each layer");
        return false;
    }
    tower->depth = count / 2;
    for (int depth = 0; depth < tower->depth; depth++) {
        Layer *layer = &tower->layers[depth];
        if (!read(PyTuple_GetItem(arrays, 2 * depth), &layer->weight) ||
            !read(PyTuple_GetItem(arrays, 2 * depth + 1), &layer->bias) ||
            !has_shape(layer->bias, layer->weight.rows, 1) ||
            (depth && !has_shape(layer->weight, layer->weight.rows, layer[-1].weight.rows)))
            return false;
    }
    return true;
}

static int to_tower(PyObject *arrays, Tower *tower) { return read_layers(arrays, tower, to_read); }

static Py_ssize_t blocks_for(Py_ssize_t samples) { return (samples + BLOCK - 1) / BLOCK; }

static PyObject *forward(PyObject *module, PyObject *arguments) {
    Tower tower;
    Matrix inputs, outputs;
    int keep;
    if (!PyArg_ParseTuple(arguments, "O&iO&O&p", to_tower, &tower, &tower.activation, to_read, &inputs,
                          to_write, &outputs, &keep) ||
        !has_shape(inputs, inputs.rows, tower.layers[0].weight.columns) ||
        !has_shape(outputs, inputs.rows, tower.layers[tower.depth - 1].weight.rows))
        return NULL;
    Py_ssize_t all_kept = (keep ? blocks_for(inputs.rows) : 1) * rows_kept(&tower);
    PyObject *memory = new_rows(all_kept + outputs.columns);
    if (!memory) return NULL;
    Row *kept = rows_in(memory), *last = kept + all_kept;
    Py_BEGIN_ALLOW_THREADS
    for (Py_ssize_t first = 0; first < inputs.rows; first += BLOCK) {
        gather(kept, inputs, first);
        forward_block(&tower, kept, last);
        scatter(last, outputs, first);
        if (keep) kept += rows_kept(&tower);
    }
    Py_END_ALLOW_THREADS
    return memory;
}

static PyObject *backward(PyObject *module, PyObject *arguments) {
    Tower tower, gradients;
    Matrix d_outputs, d_inputs = {0};
    PyObject *passed, *for_weights, *for_inputs;
    if (!PyArg_ParseTuple(arguments, "O&iSO&OO", to_tower, &tower, &tower.activation, &passed, to_read,
                          &d_outputs, &for_weights, &for_inputs) ||
        !has_shape(d_outputs, d_outputs.rows, tower.layers[tower.depth - 1].weight.rows))
        return NULL;
    bool to_weights = for_weights != Py_None, to_inputs = for_inputs != Py_None;
    if (to_weights && !read_layers(for_weights, &gradients, to_write)) return NULL;
    if (to_inputs && !(to_write(for_inputs, &d_inputs) &&
                       has_shape(d_inputs, d_outputs.rows, tower.layers[0].weight.columns)))
        return NULL;
    if (PyBytes_Size(passed) / sizeof(Row) <= blocks_for(d_outputs.rows) * rows_kept(&tower) ||
        (to_weights && gradients.depth != tower.depth))
        return PyErr_Format(PyExc_ValueError, "this is not the way back from that forward pass");
    Py_ssize_t widest = d_outputs.columns, all_strips = 0;
    for (int depth = 0; depth < tower.depth; depth++) {
        Matrix weight = tower.layers[depth].weight;
        if (to_weights && !has_shape(gradients.layers[depth].weight, weight.rows, weight.columns)) return NULL;
        if (to_weights) all_strips += rows_of_gradient(tower.layers[depth]);
        widest = Py_MAX(widest, weight.columns);
    }
    PyObject *memory = new_rows(2 * widest + all_strips);
    if (!memory) return NULL;
    Row *kept = rows_in(passed), *gradient = rows_in(memory), *strips = gradient + 2 * widest;
    Py_BEGIN_ALLOW_THREADS
    memset(strips, 0, all_strips * sizeof(Row));
    for (Py_ssize_t first = 0; first < d_outputs.rows; first += BLOCK, kept += rows_kept(&tower)) {
        gather(gradient, d_outputs, first);
        Row *last =
            backward_block(&tower, kept, gradient, gradient + widest, to_weights ? strips : NULL, to_inputs);
        if (to_inputs) scatter(last, d_inputs, first);
    }
    for (int depth = tower.depth - 1; to_weights && depth >= 0; depth--) {
        write_gradient(strips, gradients.layers[depth]);
        strips += rows_of_gradient(tower.layers[depth]);
    }
    Py_END_ALLOW_THREADS
    Py_DECREF(memory);
    Py_RETURN_NONE;
}

static PyObject *rmsprop(PyObject *module, PyObject *arguments) {
    Matrix state, gradient, delta;
    float decay, epsilon, factor;
    if (!PyArg_ParseTuple(arguments, "O&O&O&fff", to_write_in_one_piece, &state, to_read_in_one_piece,
                          &gradient, to_write_in_one_piece, &delta, &decay, &epsilon, &factor) ||
        !has_shape(gradient, state.rows, 1) || !has_shape(delta, state.rows, 1))
        return NULL;
    rmsprop_step((float *)state.data, (float *)gradient.data, (float *)delta.data, state.rows, decay, epsilon,
                 factor);
    Py_RETURN_NONE;
}

static PyObject *adam(PyObject *module, PyObject *arguments) {
    Matrix state, gradient, delta;
    float mean_rate, square_rate, epsilon, factor;
    if (!PyArg_ParseTuple(arguments, "O&O&O&ffff", to_write_in_one_piece, &state, to_read_in_one_piece,
                          &gradient, to_write_in_one_piece, &delta, &mean_rate, &square_rate, &epsilon,
                          &factor) ||
        !has_shape(gradient, delta.rows, 1) || !has_shape(state, 2 * delta.rows, 1))
        return NULL;
    float *means = (float *)state.data;
    adam_step(means, means + delta.rows, (float *)gradient.data, (float *)delta.data, delta.rows, mean_rate,
              square_rate, epsilon, factor);
    Py_RETURN_NONE;
}

static PyObject *halve(PyObject *module, PyObject *arguments) {
    Py_buffer pixels;
    Py_ssize_t height, width;
    Matrix sums;
    if (!PyArg_ParseTuple(arguments, "y*nnO&", &pixels, &height, &width, to_write_in_one_piece, &sums))
        return NULL;
    if (pixels.itemsize != 1 || height < 2 || width < 2 || pixels.len != sums.rows * height * width) {
        PyErr_SetString(PyExc_ValueError, "expected height x width bytes for each row of sums");
    } else if (has_shape(sums, sums.rows, (height / 2) * (width / 2))) {
        Py_BEGIN_ALLOW_THREADS
        for (Py_ssize_t plane = 0; plane < sums.rows; plane++)
            halve_plane((uint8_t *)pixels.buf + plane * height * width, &AT(sums, plane, 0), height, width);
        Py_END_ALLOW_THREADS
    }
    PyBuffer_Release(&pixels);
    if (PyErr_Occurred()) return NULL;
    Py_RETURN_NONE;
}

static PyMethodDef functions[] = {
    {"forward", forward, METH_VARARGS},
    {"backward", backward, METH_VARARGS},
    {"adam", adam, METH_VARARGS},
    {"rmsprop", rmsprop, METH_VARARGS},
    {"halve", halve, METH_VARARGS},
    {NULL},
};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "kernels", .m_methods = functions};

#ifdef __AVX512F__
PyMODINIT_FUNC PyInit_avx512(void) { return PyModule_Create(&definition); }
#else
PyMODINIT_FUNC PyInit_avx2(void) { return PyModule_Create(&definition); }
#endif
