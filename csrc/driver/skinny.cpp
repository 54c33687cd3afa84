#include "driver/output.h"
#include "driver/packed.h"
#include "driver/paths.h"
#include "driver/rows.h"
#include "driver/terms.h"

namespace fastgemm {
namespace {

// Either operand may be the few vectors; the other one's rows or columns are "the many".
class SkinnyLoops {
 public:
  SkinnyLoops(const Task& task, const Blocking& blocking)
      : task_(task), p_(task.product), engine_(p_.engine()), blocking_(blocking), few_rows_(blocking.few_rows),
        // A sweep puts the few in the place of a tile's rows; dot products put the many there.
        a_is_rows_(few_rows_ == (blocking.path == Path::kSweep)),
        a_shift_(shift_to(a_is_rows_ && engine_.unsigned_rows, p_.a_type)),
        b_shift_(shift_to(!a_is_rows_ && engine_.unsigned_rows, p_.b_type)),
        few_(few_rows_ ? p_.m : p_.n), many_(few_rows_ ? task.columns : task.rows),
        b_columns_((p_.packed != nullptr ? p_.packed->plain() : p_.b).transposed()) {}

  void run_span(Slice span, Output& output) const {
    Terms terms(task_, a_shift_, b_shift_);
    const bool sum_few = few_rows_ ? terms.need_row_sums() : terms.need_column_sums();
    const bool sum_many = few_rows_ ? terms.need_column_sums() : terms.need_row_sums();
    std::int32_t* few_sums = sum_few ? task_.scratch.take<std::int32_t>(few_) : nullptr;
    const FewVectors few = copy_few(span, sum_many, few_sums);
    const Index stride = (align_up(many_.size(), kMaxPanelColumns) + kMaxPanelColumns) * 4;
    const Matrix sums{task_.scratch.take_zeros(few.count * stride), stride, 4};
    if (blocking_.path == Path::kSweep) sweep(span, few, sums);
    else dots(span, few, sums);

    const auto* many_sums = reinterpret_cast<const std::int32_t*>(sums.at(few_, 0));
    terms.set_columns(few_rows_ ? many_sums : few_sums, span.length);
    terms.set_rows(task_.rows, few_rows_ ? few_sums : many_sums);
    const auto finish = [&](Range rows, Matrix block) {
      terms.add_to(rows, task_.columns, block.data, block.row_stride);
      output.take(rows, task_.columns, block.data, block.row_stride);
    };
    if (few_rows_) return finish(task_.rows, sums);
    const Matrix block{task_.scratch.take(kMaxPanelColumns * kMaxVectorBytes), kMaxVectorBytes, 4};
    for_each_piece(many_, kMaxPanelColumns, [&](Range rows) {
      for (Index f = 0; f < few_; ++f) {
        copy_matrix(*p_.kernel, 4, 1, rows.size(), sums.from(f, rows.begin - many_.begin), block.transposed().from(f, 0));
      }
      finish(rows, block);
    });
  }

 private:
  FewVectors copy_few(Slice span, bool add_ones, std::int32_t* sums) const {
    const Index element = p_.element_bytes(), stride = align_up(span.length * element, kMaxVectorBytes);
    const Index count = few_ + (add_ones ? 1 : 0), length = span.length;
    const Matrix copy{task_.scratch.take_zeros(count * stride), stride, element};
    copy_matrix(*p_.kernel, element, few_, length, (few_rows_ ? p_.a : b_columns_).from(0, span.begin), copy);
    if (add_ones) std::memset(copy.at(few_, 0), 1, length);
    const bool flips = (few_rows_ ? a_shift_ : b_shift_) != 0;
    const bool is_unsigned = engine_.unsigned_rows && blocking_.path == Path::kSweep;
    for (Index f = 0; f < few_; ++f) {
      Byte* values = copy.at(f, 0);
      for (Index k = 0; flips && k < length; ++k) values[k] ^= 0x80;
      if (sums == nullptr) continue;
      const Byte lift = is_unsigned ? 0 : 128;
      int total = 0;
      for (Index k = 0; k < length; ++k) total += static_cast<Byte>(values[k] ^ lift);
      sums[f] = total - static_cast<int>(lift * length);
    }
    return {copy.data, stride, count};
  }

  void sweep(Slice span, const FewVectors& few, Matrix sums) const {
    const Matrix many = (few_rows_ ? b_columns_ : p_.a).from(many_.begin, span.begin);
    engine_.sweep({few, many.data, many.column_stride, span.length, many_.size(),
                   flip_of(few_rows_ ? b_shift_ : a_shift_), sums.data, sums.row_stride});
    task_.worker.did(8 * span.length * many_.size());
  }

  void dots(Slice span, const FewVectors& few, Matrix sums) const {
    if (span.length == 0) return;
    const Index element = p_.element_bytes();
    for_each_piece(many_, blocking_.block_rows, [&](Range some) {
      for_each_slice(span, blocking_.block_depth, [&](Slice slice, bool, bool) {
        const Scratch::Scope scope(task_.scratch);
        const Index reach = align_up(slice.length * element, p_.kernel->vector_bytes);
        const RowTable many = few_rows_ ? matrix_rows(*p_.kernel, b_columns_, element, p_.n, some, slice, reach, task_.scratch)
                                        : fetch_rows(task_, some, slice, reach);
        engine_.dots({{few.data + (slice.begin - span.begin) * element, few.stride, few.count}, many, some.size(),
                      few_rows_ ? flip_of(b_shift_) : row_flip(p_), sums.at(0, some.begin - many_.begin), sums.row_stride});
      });
      task_.worker.did(8 * span.length * some.size());
    });
  }

  const Task& task_;
  const Product& p_;
  const Engine& engine_;
  const Blocking& blocking_;
  bool few_rows_, a_is_rows_;
  int a_shift_, b_shift_;
  Index few_;
  Range many_;
  Matrix b_columns_;
};

}  // namespace

void run_skinny(const Task& task, const Blocking& blocking) {
  Output output(task);
  const SkinnyLoops loops(task, blocking);
  output.for_each_span([&](Slice span) { loops.run_span(span, output); });
}

}  // namespace fastgemm
