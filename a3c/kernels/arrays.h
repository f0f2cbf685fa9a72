/* Reads NumPy arrays through Python's buffer protocol. */
#pragma once

#include <Python.h>
#include <stdbool.h>
#include <string.h>

#include "vectors.h"

/* A float32 array with any strides. One with a single axis counts as a column. */
typedef struct {
    char *data;
    Py_ssize_t rows, columns, row_bytes, column_bytes;
} Matrix;

#define AT(matrix, row, column) \
    (*(float *)((matrix).data + (row) * (matrix).row_bytes + (column) * (matrix).column_bytes))

static inline Matrix transposed(Matrix m) {
    return (Matrix){m.data, m.columns, m.rows, m.column_bytes, m.row_bytes};
}

static inline Matrix rows_of(Matrix m, Py_ssize_t first, Py_ssize_t count) {
    return (Matrix){m.data + first * m.row_bytes, count, m.columns, m.row_bytes, m.column_bytes};
}

/* `from` has its rows in one piece, and `to` its columns. Returns how many columns it has copied. */
static Py_ssize_t copy_squares(Matrix to, Matrix from) {
    Py_ssize_t columns = from.rows % LANES ? 0 : from.columns - from.columns % LANES;
    for (Py_ssize_t column = 0; column < columns; column += LANES)
        for (Py_ssize_t row = 0; row < from.rows; row += LANES) {
            Vector square[LANES];
            for (int i = 0; i < LANES; i++) memcpy(&square[i], &AT(from, row + i, column), sizeof(Vector));
            transpose(square);
            for (int i = 0; i < LANES; i++) memcpy(&AT(to, row, column + i), &square[i], sizeof(Vector));
        }
    return columns;
}

static void copy(Matrix to, Matrix from) {
    if (to.row_bytes != sizeof(float)) to = transposed(to), from = transposed(from);
    bool is_in_columns = to.row_bytes == sizeof(float);
    Py_ssize_t column = is_in_columns && from.column_bytes == sizeof(float) ? copy_squares(to, from) : 0;
    for (; column < from.columns; column++) {
        if (is_in_columns && from.row_bytes == sizeof(float))
            memcpy(&AT(to, 0, column), &AT(from, 0, column), from.rows * sizeof(float));
        else
            for (Py_ssize_t row = 0; row < from.rows; row++) AT(to, row, column) = AT(from, row, column);
    }
}

static inline bool has_shape(Matrix m, Py_ssize_t rows, Py_ssize_t columns) {
    if (m.rows != rows || m.columns != columns)
        PyErr_Format(PyExc_ValueError, "expected %zd x %zd numbers, not %zd x %zd", rows, columns, m.rows,
                     m.columns);
    return !PyErr_Occurred();
}

/* The caller's own reference keeps the array's memory alive, so the buffer is given back at once. */
static inline int read_matrix(PyObject *array, Matrix *matrix, int flags) {
    Py_buffer view;
    if (PyObject_GetBuffer(array, &view, flags) < 0) return false;
    bool fits = (!strcmp(view.format, "f") || !strcmp(view.format, "=f")) && view.ndim >= 1 && view.ndim <= 2;
    if (fits && view.ndim == 1) *matrix = (Matrix){view.buf, view.shape[0], 1, view.strides[0], 0};
    if (fits && view.ndim == 2)
        *matrix = (Matrix){view.buf, view.shape[0], view.shape[1], view.strides[0], view.strides[1]};
    if (!fits) PyErr_SetString(PyExc_TypeError, "expected a float32 array with one or two axes");
    PyBuffer_Release(&view);
    return fits;
}

/* These are converters for PyArg_ParseTuple's "O&". */

static inline int to_read(PyObject *array, Matrix *matrix) {
    return read_matrix(array, matrix, PyBUF_RECORDS_RO);
}

static inline int to_write(PyObject *array, Matrix *matrix) {
    return read_matrix(array, matrix, PyBUF_RECORDS);
}

static inline int to_read_in_one_piece(PyObject *array, Matrix *matrix) {
    return read_matrix(array, matrix, PyBUF_RECORDS_RO | PyBUF_C_CONTIGUOUS);
}

static inline int to_write_in_one_piece(PyObject *array, Matrix *matrix) {
    return read_matrix(array, matrix, PyBUF_RECORDS | PyBUF_C_CONTIGUOUS);
}
