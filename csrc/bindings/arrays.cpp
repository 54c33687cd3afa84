#include "bindings/arrays.h"

namespace fastgemm {
namespace {

using Api = py::detail::npy_api;

// In the order of Type.
constexpr int kTypeNumbers[] = {Api::NPY_UINT8_, Api::NPY_INT8_,  Api::NPY_FLOAT_, Api::NPY_INT16_,
                                Api::NPY_INT32_, Api::NPY_INT64_, Api::NPY_DOUBLE_};

std::optional<Type> type_of(PyObject* dtype) {
  const auto* descriptor = py::detail::array_descriptor_proxy(dtype);
  constexpr char kForeignOrder = PY_LITTLE_ENDIAN != 0 ? '>' : '<';
  if (descriptor->byteorder == kForeignOrder) return std::nullopt;
  const int number =
      descriptor->type_num == Api::NPY_LONGLONG_ ? Api::NPY_INT64_ : descriptor->type_num;
  const int* found = std::find(std::begin(kTypeNumbers), std::end(kTypeNumbers), number);
  if (found == std::end(kTypeNumbers)) return std::nullopt;
  return static_cast<Type>(found - std::begin(kTypeNumbers));
}

// The addresses from an array's lowest byte to past its highest.
Range extent(const Array& array) {
  const auto first = reinterpret_cast<Index>(array.data);
  Range range{first, first + size_of(array.type)};
  for (int i = 0; i < array.ndim; ++i) {
    if (array.shape[i] == 0) return {0, 0};
    (array.strides[i] < 0 ? range.begin : range.end) += (array.shape[i] - 1) * array.strides[i];
  }
  return range;
}

// True unless each axis steps over everything that the finer axes cover.
bool may_overlap_itself(const Array& array) {
  if (array.is_dense()) return false;
  for (int i = 0; i < array.ndim; ++i) {
    Index covered = size_of(array.type);
    for (int j = 0; j < array.ndim; ++j) {
      if (j != i && std::abs(array.strides[j]) <= std::abs(array.strides[i]))
        covered += (array.shape[j] - 1) * std::abs(array.strides[j]);
    }
    if (array.shape[i] > 1 && std::abs(array.strides[i]) < covered) return true;
  }
  return false;
}

}  // namespace

Matrix Array::matrix(bool has_rows, bool has_columns) const {
  const int row_axis = ndim - (has_columns ? 2 : 1);
  const bool many_rows = has_rows && shape[row_axis] > 1,
             many_columns = has_columns && shape[ndim - 1] > 1;
  return {data, many_rows ? strides[row_axis] : 0,
          many_columns ? strides[ndim - 1] : size_of(type)};
}

std::optional<Array> view_array(py::handle object) {
  // Subclasses go through Python, which knows which of them are plain data.
  if (Py_TYPE(object.ptr()) != Api::get().PyArray_Type_) return std::nullopt;
  const auto* array = py::detail::array_proxy(object.ptr());
  const std::optional<Type> type = type_of(array->descr);
  if (!type) return std::nullopt;
  return Array{reinterpret_cast<Byte*>(array->data),
               *type,
               array->nd,
               array->dimensions,
               array->strides,
               array->flags};
}

py::object new_array(Type type, const Shape& shape) {
  Index bytes = size_of(type);
  for (int i = 0; i < shape.ndim; ++i) {
    if (__builtin_mul_overflow(bytes, shape.sizes[i], &bytes)) throw std::bad_alloc();
  }
  // py::array would build two std::vectors, which is much of a small product's time.
  const Api& api = Api::get();
  PyObject* array = api.PyArray_NewFromDescr_(
      api.PyArray_Type_, api.PyArray_DescrFromType_(kTypeNumbers[static_cast<int>(type)]),
      shape.ndim, shape.sizes, nullptr, nullptr, 0, nullptr);
  if (array == nullptr) throw py::error_already_set();
  return py::reinterpret_steal<py::object>(array);
}

py::object result_array(py::handle out, Type type, const Shape& shape,
                        std::initializer_list<const Array*> inputs) {
  if (out.is_none()) return new_array(type, shape);
  const std::optional<Array> array = view_array(out);
  if (!array || array->type != type || (array->flags & Api::NPY_ARRAY_WRITEABLE_) == 0 ||
      !std::equal(shape.sizes, shape.sizes + shape.ndim, array->shape,
                  array->shape + array->ndim) ||
      may_overlap_itself(*array)) {
    return {};
  }
  const Range written = extent(*array);
  for (const Array* input : inputs) {
    const Range read = input != nullptr ? extent(*input) : Range{0, 0};
    if (read.begin < written.end && written.begin < read.end) return {};
  }
  return py::reinterpret_borrow<py::object>(out);
}

}  // namespace fastgemm
