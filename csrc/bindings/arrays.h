// Between NumPy's arrays and the views that operations take. Nothing here casts or copies data.
#pragma once

#include <pybind11/numpy.h>

#include <optional>

#include "base/sizes.h"
#include "base/views.h"

namespace fastgemm {

namespace py = pybind11;

// Empty unless the dtype is a known one in native byte order.
std::optional<Type> type_of(py::handle dtype);

// Returns false unless the object is a plain ndarray of such a dtype.
bool view_array(py::handle object, Array& array);

// For arguments that Python has prepared.
Type type_checked(py::handle dtype);
Array view_checked(py::handle object);

template <class T = Byte>
T* data_of(py::handle array) {
  return reinterpret_cast<T*>(py::detail::array_proxy(array.ptr())->data);
}

// From a Python number, or a vector of any dtype.
template <class T>
std::vector<T> values_of(py::handle value) {
  if (!py::isinstance<py::array>(value)) return {value.cast<T>()};
  const auto array = value.cast<py::array_t<T, py::array::c_style | py::array::forcecast>>();
  return {array.data(), array.data() + array.size()};
}

// Throws MemoryError for a shape too large even to count.
py::object new_array(Type type, const Shape& shape);

// A new array if `out` is None. Otherwise `out` itself if results can be written straight into it,
// and a null object if not. Also sets `view` to it.
py::object result_array(py::handle out, Type type, const Shape& shape,
                        std::initializer_list<const Array*> inputs, Array& view);

}  // namespace fastgemm
