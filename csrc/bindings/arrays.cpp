// This reads NumPy's structures directly, because py::array would take much of a small product's
// time.
#include "bindings/arrays.h"

namespace fastgemm {
namespace {

using Api = py::detail::npy_api;

// In the order of Type.
constexpr int kTypeNumbers[kTypeCount] = {Api::NPY_UINT8_, Api::NPY_INT8_,  Api::NPY_FLOAT_,
                                          Api::NPY_INT16_, Api::NPY_INT32_, Api::NPY_INT64_,
                                          Api::NPY_DOUBLE_};

// The addresses from an array's lowest byte to past its highest.
Range extent(const Array& array) {
  const auto first = reinterpret_cast<Index>(array.data);
  Range range{first, first + size_of(array.type)};
  for (int i = 0; i < array.shape.ndim; ++i) {
    if (array.shape[i] == 0) return {0, 0};
    (array.strides[i] < 0 ? range.begin : range.end) += (array.shape[i] - 1) * array.strides[i];
  }
  return range;
}

// True unless each axis steps over everything that the finer axes cover.
bool may_overlap_itself(const Array& array) {
  if (array.is_dense) return false;
  for (int i = 0; i < array.shape.ndim; ++i) {
    Index covered = size_of(array.type);
    for (int j = 0; j < array.shape.ndim; ++j) {
      if (j != i && std::abs(array.strides[j]) <= std::abs(array.strides[i]))
        covered += (array.shape[j] - 1) * std::abs(array.strides[j]);
    }
    if (array.shape[i] > 1 && std::abs(array.strides[i]) < covered) return true;
  }
  return false;
}

}  // namespace

std::optional<Type> type_of(py::handle dtype) {
  const auto* descriptor = py::detail::array_descriptor_proxy(dtype.ptr());
  constexpr char kForeignOrder = PY_LITTLE_ENDIAN != 0 ? '>' : '<';
  if (descriptor->byteorder == kForeignOrder) return std::nullopt;
  const int number =
      descriptor->type_num == Api::NPY_LONGLONG_ ? Api::NPY_INT64_ : descriptor->type_num;
  const int* found = std::find(std::begin(kTypeNumbers), std::end(kTypeNumbers), number);
  if (found == std::end(kTypeNumbers)) return std::nullopt;
  return static_cast<Type>(found - std::begin(kTypeNumbers));
}

bool view_array(py::handle object, Array& array) {
  // Subclasses go through Python, which knows which of them are plain data.
  if (Py_TYPE(object.ptr()) != Api::get().PyArray_Type_) return false;
  const auto* source = py::detail::array_proxy(object.ptr());
  const std::optional<Type> type = type_of(source->descr);
  if (!type) return false;
  array.data = data_of(object);
  array.type = *type;
  array.is_dense = (source->flags & py::array::c_style) != 0;
  for (array.shape.ndim = 0; array.shape.ndim < source->nd;
       array.shape.append(source->dimensions[array.shape.ndim]))
    array.strides[array.shape.ndim] = source->strides[array.shape.ndim];
  return true;
}

Type type_checked(py::handle dtype) {
  const std::optional<Type> type = type_of(dtype);
  if (!type) throw py::type_error("expected a supported dtype");
  return *type;
}

Array view_checked(py::handle object) {
  Array array;
  if (!view_array(object, array)) throw py::type_error("expected an array of a supported dtype");
  return array;
}

py::object new_array(Type type, const Shape& shape) {
  Index bytes = size_of(type);
  for (int i = 0; i < shape.ndim; ++i) bytes = checked_product(bytes, shape[i]);
  const Api& api = Api::get();
  PyObject* array = api.PyArray_NewFromDescr_(
      api.PyArray_Type_, api.PyArray_DescrFromType_(kTypeNumbers[static_cast<int>(type)]),
      shape.ndim, shape.sizes, nullptr, nullptr, 0, nullptr);
  if (array == nullptr) throw py::error_already_set();
  return py::reinterpret_steal<py::object>(array);
}

py::object result_array(py::handle out, Type type, const Shape& shape,
                        std::initializer_list<const Array*> inputs, Array& view) {
  py::object result =
      out.is_none() ? new_array(type, shape) : py::reinterpret_borrow<py::object>(out);
  if (!view_array(result, view)) return {};
  if (out.is_none()) return result;
  if (view.type != type || !py::detail::check_flags(out.ptr(), Api::NPY_ARRAY_WRITEABLE_) ||
      !std::equal(shape.sizes, shape.sizes + shape.ndim, view.shape.sizes,
                  view.shape.sizes + view.shape.ndim) ||
      may_overlap_itself(view))
    return {};
  const Range written = extent(view);
  for (const Array* input : inputs) {
    const Range read = input != nullptr ? extent(*input) : Range{0, 0};
    if (read.begin < written.end && written.begin < read.end) return {};
  }
  return result;
}

}  // namespace fastgemm
