// Eigen's product of row-major matrices, for test_float.py.
#include <Eigen/Core>

using Matrix = Eigen::Matrix<float, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

extern "C" void multiply(const float* a, const float* b, float* out, int m, int k, int n) {
  Eigen::Map<Matrix>(out, m, n).noalias() =
      Eigen::Map<const Matrix>(a, m, k) * Eigen::Map<const Matrix>(b, k, n);
}
