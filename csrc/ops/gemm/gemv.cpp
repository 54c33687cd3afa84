// The loops around GEMV. "The vectors" are the few rows of a or the few columns of b, and "the
// matrix" is the other operand. The matrix's sums, which the vectors' zero point needs, come from
// one more vector that is all ones.
#include "ops/gemm/paths.h"
#include "ops/gemm/rows.h"
#include "ops/gemm/terms.h"
#include "runtime/tuning.h"

namespace fastgemm {
namespace {

class GemvLoops {
 public:
  GemvLoops(Task& task, const Blocking& blocking)
      : task_(task),
        p_(task.product),
        gemv_(p_.engine().gemv),
        blocking_(blocking),
        few_rows_(blocking.few_rows),
        row_major_(blocking.path == Path::kGemvRowMajor),
        count_(few_rows_ ? p_.m : p_.n),
        element_(size_of(p_.b_type)),
        outputs_(few_rows_ ? task.columns : task.rows),
        vectors_(few_rows_ ? p_.a : p_.b.transposed()),
        matrix_(gemv_matrix(p_, blocking)) {
    if (p_.plan->integer_sums) choose_readings();
  }

  void run_span(const Slice& span) const {
    Terms terms(task_, few_rows_ ? vector_shift_ : matrix_shift_,
                few_rows_ ? matrix_shift_ : vector_shift_);
    const bool adds_ones = few_rows_ ? terms.need_column_sums() : terms.need_row_sums();
    const Index stride = odd_stride((outputs_.size() + 2 * kMaxPanelColumns) * 4);
    const Matrix sums{task_.scratch.take((count_ + 1) * stride), stride, 4};
    auto* vector_sums = task_.scratch.take_zeros<std::int32_t>(count_);
    auto* matrix_sums = reinterpret_cast<std::int32_t*>(sums.at(count_, 0));
    for_each_slice(span, blocking_.block_depth, [&](const Slice& slice, bool first, bool) {
      const Scratch::Scope scope(task_.scratch);
      RowMajorJob job{
          {nullptr, 0, count_ + (adds_ones ? 1 : 0), matrix_.at(outputs_.begin, slice.begin), 0,
           slice.length, outputs_.size(), 0, matrix_reading_, sums.data, stride, !first},
          nullptr,
          std::min<Index>(tuning.l1_room(), 24 << 10),
          blocking_.in_memory,
          nullptr,
          0,
          addend_};
      by_sign_ ? sort_by_sign(slice, job, vector_sums) : copy_vectors(slice, job, vector_sums);
      row_major_ ? run_row_major(slice, job) : run_column_major(slice, job);
    });
    terms.set_columns(few_rows_ ? matrix_sums : vector_sums, span.length);
    std::int32_t* row_sums = few_rows_ ? vector_sums : matrix_sums;
    for (Index i = 0, rows = terms.need_row_sums() ? task_.rows.size() : 0; i < rows; ++i)
      row_sums[i] *= terms.row_factor();
    terms.set_rows(task_.rows, row_sums);
    terms.add_to(sums, !few_rows_);
    few_rows_ ? task_.output.take(task_.rows, task_.columns, sums) : take_transposed(sums);
  }

 private:
  // The vector of ones doubles the work of a single vector, so this avoids it where it can.
  void choose_readings() {
    const Type vector_type = few_rows_ ? p_.a_type : p_.b_type,
               matrix_type = few_rows_ ? p_.b_type : p_.a_type;
    const PerIndex<std::int32_t>& zero = few_rows_ ? p_.plan->a_zero_point : p_.plan->b_zero_point;
    const auto shift_against = [&](bool is_unsigned) {
      return shift_to(is_unsigned != gemv_.mixes_signs, vector_type);
    };
    const auto cancels_zero = [&](bool is_unsigned) {
      return !zero.varies() && zero[0] + shift_against(is_unsigned) == 0;
    };
    // The matrix is read as it is, unless the flip that this forces on the vectors centres them.
    bool is_unsigned =
        p_.quantizes_rows ? p_.engine().gemm.unsigned_rows : matrix_type == Type::kUint8;
    if (!p_.quantizes_rows && cancels_zero(!is_unsigned)) is_unsigned = !is_unsigned;
    // Failing that, the row-major kernel can centre one vector itself; see RowMajorJob.
    const bool centres = row_major_ && count_ == 1 && !cancels_zero(is_unsigned);
    by_sign_ = centres && gemv_.sorts_by_sign && outputs_.size() >= 8 * p_.kernel->vector_bytes;
    if (by_sign_) is_unsigned = !gemv_.mixes_signs;
    if (centres && !gemv_.sorts_by_sign) {
      is_unsigned = true;
      addend_ = -zero[0] - shift_against(true);
    }
    vector_reading_ = {shift_against(is_unsigned) != 0, is_unsigned != gemv_.mixes_signs};
    vector_shift_ = by_sign_ ? -zero[0] : shift_against(is_unsigned) + addend_;
    matrix_shift_ = shift_to(is_unsigned, matrix_type);
    matrix_reading_ = {matrix_shift_ != 0 && !p_.quantizes_rows, is_unsigned};
    vector_flip_ = vector_type == Type::kInt8 ? 0x80 : 0;
  }

  void copy_vectors(const Slice& slice, RowMajorJob& job, std::int32_t* sums) const {
    const Index bytes = slice.length * element_, stride = odd_stride(bytes + kMaxVectorBytes);
    const Matrix copy{task_.scratch.take(job.count * stride), stride, element_};
    for (Index v = 0; v < job.count; ++v) std::memset(copy.at(v, slice.length), 0, kMaxVectorBytes);
    Matrix source = vectors_.from(0, slice.begin);
    if (!p_.plan->integer_sums || source.column_stride != 1) {
      p_.kernel->elementwise->copy(element_, count_, slice.length, source, copy);
      source = copy;
    }
    for (Index v = 0; p_.plan->integer_sums && v < count_; ++v)
      sums[v] += gemv_.copy_and_sum(source.at(v, 0), bytes, vector_reading_, copy.at(v, 0)) +
                 addend_ * static_cast<int>(bytes);
    if (job.count > count_) std::memset(copy.at(count_, 0), 1, bytes);
    job.vectors = copy.data;
    job.vector_stride = stride;
  }

  // Lists the magnitudes of the centred vector, with the negative ones first and without the zeros.
  void sort_by_sign(const Slice& slice, RowMajorJob& job, std::int32_t* sum) const {
    // Negative ones go down from the middle of these arrays, and positive ones up.
    const Index room = slice.length + kMaxVectorBytes, stride = matrix_.column_stride;
    auto* magnitudes = task_.scratch.take(2 * room) + room;
    auto* rows = task_.scratch.take<Index>(2 * room) + room;
    const Matrix vector = vectors_.from(0, slice.begin);
    const int flip = vector_flip_, shift = vector_shift_ - flip;
    Index low = 0, high = 0;
    std::int32_t total = 0;
    for (Index k = 0, length = slice.length; k < length; ++k) {
      const int value = (*vector.at(0, k) ^ flip) + shift;
      low -= value < 0 ? 1 : 0;
      const Index place = value < 0 ? low : high;
      magnitudes[place] = static_cast<Byte>(std::abs(value));
      rows[place] = k * stride;
      high += value > 0 ? 1 : 0;
      total += value;
    }
    *sum += total;
    for (const Index padding : {low - kMaxVectorBytes, high}) {
      std::fill_n(magnitudes + padding, kMaxVectorBytes, 0);
      std::fill_n(rows + padding, kMaxVectorBytes, 0);
    }
    low &= -kSignStep;
    job.vectors = magnitudes + low;
    job.rows = rows + low;
    job.negative = -low;
    job.depth = high - low;
  }

  void run_row_major(const Slice& slice, RowMajorJob& job) const {
    const Index loose =
        loose_rows(matrix_.transposed(), p_.depth.length, std::max(p_.m, p_.n) * element_,
                   4 * Index{p_.kernel->vector_bytes});
    job.stride = matrix_.column_stride;
    job.loose = std::min(loose - slice.begin, slice.length);
    job.work = task_.scratch.take(2 * kMaxStripBytes);
    gemv_.row_major(job);
    task_.worker.did(8 * (slice.length + 1) * outputs_.size());
  }

  void run_column_major(const Slice& slice, GemvJob job) const {
    const Index bytes = slice.length * element_;
    const bool in_place = !p_.quantizes_rows && matrix_.column_stride == element_;
    const Index loose =
        loose_rows(matrix_, few_rows_ ? p_.n : p_.m, bytes, -bytes & (p_.kernel->vector_bytes - 1));
    for_each_piece(outputs_, blocking_.block_rows, [&](Range some) {
      const Scratch::Scope scope(task_.scratch);
      const Matrix columns = in_place            ? matrix_.from(some.begin, slice.begin)
                             : p_.quantizes_rows ? quantize_rows(task_, some, slice)
                                                 : copy_rows(*p_.kernel, matrix_, element_, some,
                                                             slice, task_.scratch);
      job.matrix = columns.data;
      job.stride = columns.row_stride;
      job.columns = some.size();
      job.loose = in_place ? std::min(loose - some.begin, some.size()) : some.size();
      gemv_.column_major(job);
      job.sums += some.size() * 4;
      task_.worker.did(8 * slice.length * some.size());
    });
  }

  void take_transposed(const Matrix& sums) const {
    Output& output = task_.output;
    const Range rows = task_.rows;
    // One contiguous column whose rows share their parameters is as good as one row.
    if (p_.n == 1 && p_.to.out.row_stride == size_of(p_.plan->stage.result) && p_.plan->rows < 0 &&
        !p_.quantizes_rows && p_.depth.length <= kSpanDepth)
      return output.take({rows.begin, rows.begin + 1}, {0, rows.size()}, sums);
    constexpr Index kRows = 64;
    const Matrix block{task_.scratch.take(kRows * p_.n * 4), p_.n * 4, 4};
    for_each_piece(rows, kRows, [&](Range some) {
      for (Index j = 0; j < p_.n; ++j)
        p_.kernel->elementwise->copy(4, 1, some.size(), sums.from(j, some.begin - rows.begin),
                                     block.transposed().from(j, 0));
      output.take(some, task_.columns, block);
    });
  }

  Task& task_;
  const Product& p_;
  const GemvKernel& gemv_;
  const Blocking& blocking_;
  bool few_rows_, row_major_;
  Index count_, element_;
  Range outputs_;            // the rows of matrix_ that this task takes
  Matrix vectors_, matrix_;  // both with their rows along the depth
  Reading vector_reading_{}, matrix_reading_{};
  int vector_shift_ = 0, matrix_shift_ = 0, addend_ = 0, vector_flip_ = 0;
  bool by_sign_ = false;
};

}  // namespace

void run_gemv(Task& task, const Blocking& blocking) {
  const GemvLoops loops(task, blocking);
  task.output.for_each_span(task.product.depth, task.rows, task.columns,
                            [&](const Slice& span) { loops.run_span(span); });
}

}  // namespace fastgemm
