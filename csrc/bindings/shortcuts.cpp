// The entries of the hot calls. A Python frame and pybind11's dispatcher would add a fifth to a
// small product, so these go straight to the native call, and to Python only if that declines.
#include "bindings/bindings.h"

namespace fastgemm {
namespace {

// What the shortcuts need from Python. Set while fastgemm is imported, and never freed.
struct Context {
  py::handle kernel_variable, params_type, default_params, packed_type;
  py::handle out, params, native, plans, call;  // names
} context;

py::handle interned(const char* name) { return PyUnicode_InternFromString(name); }

// attempt() gives None to decline.
template <class Attempt, class Otherwise>
PyObject* attempt_or(Attempt attempt, Otherwise otherwise) {
  try {
    py::object result = attempt();
    if (!result.is_none()) return result.release().ptr();
  } catch (...) {
    py::detail::try_translate_exceptions();
    return nullptr;
  }
  return otherwise();
}

// A stand-in for `checked`, which is a Python function of (a, b, params, *, out).
template <bool OnlyUint8>
struct MatmulShortcut {
  static inline py::handle checked;

  static py::object attempt(PyObject* const* arguments, Index count, PyObject* keywords) {
    if (count < 2 || count > 3) return py::none();
    py::handle params = count == 3 ? arguments[2] : Py_None, out = Py_None;
    for (Index i = 0; keywords != nullptr && i < PyTuple_GET_SIZE(keywords); ++i) {
      const py::handle name = PyTuple_GET_ITEM(keywords, i);
      if (name.is(context.out))
        out = arguments[count + i];
      else if (name.is(context.params) && count == 2)
        params = arguments[count + i];
      else
        return py::none();
    }
    if (params.is_none() && !OnlyUint8) params = context.default_params;
    if (!py::type::handle_of(params).is(context.params_type)) return py::none();
    PyObject* kernel = nullptr;
    if (PyContextVar_Get(context.kernel_variable.ptr(), nullptr, &kernel) != 0)
      throw py::error_already_set();
    auto b = py::reinterpret_borrow<py::object>(arguments[1]);
    const auto index = py::reinterpret_steal<py::object>(kernel);
    if (py::type::handle_of(b).is(context.packed_type)) b = py::getattr(b, context.native);
    return matmul(index, arguments[0], b, py::getattr(params, context.plans), out, OnlyUint8);
  }

  static PyObject* call(PyObject* /*module*/, PyObject* const* arguments, Py_ssize_t count,
                        PyObject* keywords) {
    return attempt_or(
        [&] { return attempt(arguments, count, keywords); },
        [&] { return PyObject_Vectorcall(checked.ptr(), arguments, count, keywords); });
  }

  static py::object make(py::object function, const std::string& doc) {
    static std::string name, text;
    name = py::str(function.attr("__name__"));
    text = name + doc;
    static PyMethodDef method;
    method = {name.c_str(), reinterpret_cast<PyCFunction>(reinterpret_cast<void (*)()>(call)),
              METH_FASTCALL | METH_KEYWORDS, text.c_str()};
    const py::object module = function.attr("__module__");
    checked = function.release();
    return py::reinterpret_steal<py::object>(PyCFunction_NewEx(&method, nullptr, module.ptr()));
  }
};

using LayerCall = py::object (*)(py::handle native, py::handle x, py::handle plans, py::handle out);

// layer(x, *, out) for a layer with `_native` and `_plans`.
template <LayerCall Call>
PyObject* call_layer(PyObject* self, PyObject* arguments, PyObject* keywords) {
  const auto attempt = [&]() -> py::object {
    PyObject *name = context.out.ptr(), *out = Py_None;
    const Index count = keywords != nullptr ? PyDict_GET_SIZE(keywords) : 0;
    if (Py_ssize_t at = 0; count == 1) PyDict_Next(keywords, &at, &name, &out);
    if (PyTuple_GET_SIZE(arguments) != 1 || count > 1 || name != context.out.ptr())
      return py::none();
    return Call(py::getattr(self, context.native), PyTuple_GET_ITEM(arguments, 0),
                py::getattr(self, context.plans), out);
  };
  return attempt_or(attempt, [&]() -> PyObject* {
    const auto method =
        py::reinterpret_steal<py::object>(PyObject_GetAttr(self, context.call.ptr()));
    return method ? PyObject_Call(method.ptr(), arguments, keywords) : nullptr;
  });
}

// The class keeps its Python __call__, which has the signature and the messages, and which
// subclasses inherit. Only its own instances enter here first.
template <LayerCall Call>
void shortcut_layer(const py::type& layer) {
  reinterpret_cast<PyTypeObject*>(layer.ptr())->tp_call = call_layer<Call>;
}

}  // namespace

void bind_shortcuts(py::module_& module) {
  context.out = interned("out");
  context.params = interned("params");
  context.native = interned("_native");
  context.plans = interned("_plans");
  context.call = interned("__call__");
  module.def("prepare_shortcuts",
             [](py::object kernel_variable, py::object default_params, py::object packed_type) {
               context.kernel_variable = kernel_variable.release();
               context.params_type = py::type::handle_of(default_params);
               context.default_params = default_params.release();
               context.packed_type = packed_type.release();
             });
  module.def("shortcut_matmul", MatmulShortcut<false>::make);
  module.def("shortcut_matmul_u8", MatmulShortcut<true>::make);
  module.def("shortcut_linear", shortcut_layer<linear>);
  module.def("shortcut_convolution", shortcut_layer<convolve>);
}

}  // namespace fastgemm
