// NumPy arrays as the driver sees them. Nothing here casts or copies.
#pragma once

#include <pybind11/numpy.h>

#include <optional>

#include "driver/shapes.h"

namespace fastgemm {

namespace py = pybind11;

constexpr int kMaxAxes = 64;

struct Array {
  Byte* data;
  Type type;
  int ndim;
  const py::ssize_t* shape;
  const py::ssize_t* strides;
  int flags;

  // The last two axes. An axis of one element counts as dense, whatever NumPy calls its stride.
  Matrix matrix(bool has_rows, bool has_columns) const;
  bool is_dense() const { return (flags & py::array::c_style) != 0; }
};

// Empty unless this is a plain ndarray of a known dtype in native byte order.
std::optional<Array> view_array(py::handle object);

// For arguments that Python has prepared.
inline Array view_checked(py::handle object) {
  const std::optional<Array> array = view_array(object);
  if (!array) throw py::type_error("expected an array of a supported dtype");
  return *array;
}

template <class T = Byte>
T* data_of(py::handle array) {
  return reinterpret_cast<T*>(view_checked(array).data);
}

// From a Python number, or a vector of any dtype.
template <class T>
std::vector<T> values_of(py::handle value) {
  if (!py::isinstance<py::array>(value)) return {value.cast<T>()};
  const auto array = value.cast<py::array_t<T, py::array::c_style | py::array::forcecast>>();
  return {array.data(), array.data() + array.size()};
}

struct Shape {
  int ndim = 0;
  py::ssize_t sizes[kMaxAxes + 1];

  void append(Index size) { sizes[ndim++] = size; }
};

// Throws MemoryError for a shape too large even to count.
py::object new_array(Type type, const Shape& shape);

// A new array if `out` is None. Otherwise `out` itself if results can be written straight into it,
// and a null object if not.
py::object result_array(py::handle out, Type type, const Shape& shape,
                        std::initializer_list<const Array*> inputs);

}  // namespace fastgemm
