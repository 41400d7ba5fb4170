/* The Python extension. sample/__init__.py checks the shapes, and passes arrays as bytes. */
#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include "sample.h"

static const char CAPSULE[] = "sample.session";

static PyObject *raise_for(sample_status status) {
    int bad_argument = status == SAMPLE_BAD_LEVEL || status == SAMPLE_BAD_SHAPE;
    PyErr_SetString(bad_argument ? PyExc_ValueError : PyExc_RuntimeError, sample_describe(status));
    return NULL;
}

static void destroy(PyObject *capsule) { sample_destroy(PyCapsule_GetPointer(capsule, CAPSULE)); }

static PyObject *create(PyObject *module, PyObject *arguments) {
    const char *weights, *bias;
    Py_ssize_t weights_size, bias_size;
    int level, id = 0;
    PyObject *device;
    if (!PyArg_ParseTuple(arguments, "y#y#iO", &weights, &weights_size, &bias, &bias_size, &level, &device)) return NULL;
    if (device != Py_None && !PyArg_Parse(device, "i", &id)) return NULL;
    int rows = (int)(bias_size / sizeof(float)), columns = bias_size ? (int)(weights_size / bias_size) : 0;
    sample_session *session;
    sample_status status = sample_create(
        (const float *)weights, (const float *)bias, rows, columns, level, device == Py_None ? NULL : &id, &session);
    return status == SAMPLE_OK ? PyCapsule_New(session, CAPSULE, destroy) : raise_for(status);
}

static PyObject *run(PyObject *module, PyObject *arguments) {
    PyObject *capsule;
    const char *input;
    Py_ssize_t input_size, rows;
    if (!PyArg_ParseTuple(arguments, "Oy#n", &capsule, &input, &input_size, &rows)) return NULL;
    const sample_session *session = PyCapsule_GetPointer(capsule, CAPSULE);
    PyObject *output = session ? PyBytes_FromStringAndSize(NULL, rows * sizeof(float)) : NULL;
    if (!output) return NULL;
    sample_status status = sample_run(session, (const float *)input, (float *)PyBytes_AsString(output));
    if (status == SAMPLE_OK) return output;
    Py_DECREF(output);
    return raise_for(status);
}

static PyObject *has_gpu_support(PyObject *module, PyObject *unused) { return PyBool_FromLong(sample_has_gpu_support()); }

static PyMethodDef methods[] = {
    {"create", create, METH_VARARGS, NULL},
    {"run", run, METH_VARARGS, NULL},
    {"has_gpu_support", has_gpu_support, METH_NOARGS, NULL},
    {NULL},
};

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "_core", NULL, 0, methods};

PyMODINIT_FUNC PyInit__core(void) { return PyModuleDef_Init(&definition); }
