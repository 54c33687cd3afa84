#include "driver/output.h"
#include "driver/packed.h"
#include "driver/paths.h"
#include "driver/readings.h"
#include "driver/rows.h"
#include "driver/terms.h"

namespace fastgemm {
namespace {

class SkinnyLoops {
 public:
  SkinnyLoops(const Task& task, const Blocking& blocking)
      : task_(task),
        p_(task.product),
        engine_(p_.engine()),
        blocking_(blocking),
        few_rows_(blocking.few_rows),
        few_(few_rows_ ? p_.m : p_.n),
        many_(few_rows_ ? task.columns : task.rows),
        b_columns_((p_.packed != nullptr ? p_.packed->plain() : p_.b).transposed()),
        read_(task, blocking) {}

  void run_span(const Slice& span, Output& output) const {
    Terms terms(task_, few_rows_ ? read_.few_shift : read_.many_shift,
                few_rows_ ? read_.many_shift : read_.few_shift);
    auto* few_sums = task_.scratch.take_zeros<std::int32_t>(few_);
    const bool add_ones =
        read_.addend != 0 || (few_rows_ ? terms.need_column_sums() : terms.need_row_sums());
    const Index stride = (align_up(many_.size(), kMaxPanelColumns) + kMaxPanelColumns) * 4 | 64;
    const Matrix sums{task_.scratch.take((few_ + 1) * stride), stride, 4};
    if (read_.by_sign) {
      *few_sums = sweep_by_sign(span, sums);
    } else {
      for_each_slice(span, blocking_.block_depth,
                     [&](const Slice& slice, bool first, bool /*last*/) {
                       const Scratch::Scope scope(task_.scratch);
                       const FewVectors few = copy_few(slice, add_ones, few_sums);
                       if (blocking_.path == Path::kSweep)
                         sweep(slice, few, sums, first);
                       else
                         dots(slice, few, sums, first);
                     });
    }

    auto* many_sums = reinterpret_cast<std::int32_t*>(sums.at(few_, 0));
    terms.set_columns(few_rows_ ? many_sums : few_sums, span.length);
    std::int32_t* row_sums = few_rows_ ? few_sums : many_sums;
    if (terms.need_row_sums()) {
      std::transform(row_sums, row_sums + task_.rows.size(), row_sums,
                     [factor = terms.row_factor()](std::int32_t sum) { return factor * sum; });
    }
    terms.set_rows(task_.rows, row_sums);
    if (few_rows_) {
      terms.add_to(task_.rows, task_.columns, sums.data, stride);
      return output.take(task_.rows, task_.columns, sums.data, stride);
    }
    for (Index f = 0; f < few_; ++f) terms.add_to_column(f, sums.at(f, 0));
    output.take_columns(sums);
  }

 private:
  FewVectors copy_few(const Slice& slice, bool add_ones, std::int32_t* sums) const {
    const Index element = p_.element_bytes(), bytes = slice.length * element;
    const Index count = few_ + (add_ones ? 1 : 0),
                stride = (align_up(bytes, kMaxVectorBytes) + 2 * kMaxVectorBytes) | 64;
    const Matrix copy{task_.scratch.take(count * stride) + kMaxVectorBytes, stride, element};
    for (Index f = 0; f < count; ++f) {
      for (const Index at : {-kMaxVectorBytes, bytes})
        std::memset(copy.at(f, 0) + at, 0, kMaxVectorBytes);
    }
    Matrix source = (few_rows_ ? p_.a : b_columns_).from(0, slice.begin);
    if (p_.is_real() || source.column_stride != 1) {
      copy_matrix(*p_.kernel, element, few_, slice.length, source, copy);
      source = copy;
    }
    auto* starts = task_.scratch.take<std::int32_t>(count);
    starts[count - 1] = 0;
    for (Index f = 0; f < few_; ++f) {
      const std::int32_t sum =
          p_.is_real() ? 0
                       : engine_.copy_and_sum(source.at(f, 0), bytes, read_.few, copy.at(f, 0)) +
                             read_.addend * static_cast<int>(bytes);
      sums[f] += sum;
      starts[f] = read_.start_factor * sum;
    }
    if (add_ones) std::memset(copy.at(few_, 0), 1, bytes);
    return {copy.data, stride, count, starts, read_.addend};
  }

  void sweep(const Slice& slice, const FewVectors& few, const Matrix& sums, bool first) const {
    const Matrix many = (few_rows_ ? b_columns_ : p_.a).transposed();
    const Index element = p_.element_bytes(),
                loose = loose_rows(many, p_.depth.length, (few_rows_ ? p_.n : p_.m) * element,
                                   4 * Index{p_.kernel->vector_bytes});
    engine_.sweep({few, many.at(slice.begin, many_.begin), many.row_stride, slice.length,
                   std::min(loose - slice.begin, slice.length), many_.size(), blocking_.home,
                   read_.many, sums.data, sums.row_stride, !first,
                   task_.scratch.take(2 * kMaxStripBytes), nullptr, 0});
    task_.worker.did(8 * slice.length * many_.size());
  }

  // One row less its zero point has nine bits, but its magnitudes have eight. Sweeping the positive
  // and the negative ones apart needs no column sums, and skips the zeros. Returns the row's sum.
  std::int32_t sweep_by_sign(const Slice& span, const Matrix& sums) const {
    // Negative ones go down from the middle, and positive ones up.
    const Index room = span.length + kMaxVectorBytes, count = many_.size(),
                stride = p_.b.row_stride;
    auto* magnitudes = task_.scratch.take(2 * room) + room;
    auto* offsets = task_.scratch.take<Index>(2 * room) + room;
    const int flip = p_.a_type == Type::kInt8 ? 0x80 : 0, shift = read_.few_shift - flip;
    const Matrix a = p_.a.from(0, span.begin);
    Index low = 0, high = 0;
    std::int32_t total = 0;
    for (Index k = 0, length = span.length; k < length; ++k) {
      const int value = (*a.at(0, k) ^ flip) + shift;
      low -= value < 0 ? 1 : 0;
      const Index place = value < 0 ? low : high;
      magnitudes[place] = static_cast<Byte>(std::abs(value));
      offsets[place] = k * stride;
      high += value > 0 ? 1 : 0;
      total += value;
    }
    for (const Index padding : {low - kMaxVectorBytes, high}) {
      std::fill_n(magnitudes + padding, kMaxVectorBytes, 0);
      std::fill_n(offsets + padding, kMaxVectorBytes, 0);
    }
    low &= -kSignStep;
    const std::int32_t start = (low < 0 ? -read_.start_factor : read_.start_factor) * total;
    engine_.sweep({{magnitudes + low, 0, 1, &start, 0},
                   p_.b.at(span.begin, many_.begin),
                   stride,
                   high - low,
                   0,
                   count,
                   blocking_.home,
                   read_.many,
                   sums.data,
                   0,
                   false,
                   task_.scratch.take(2 * kMaxStripBytes),
                   offsets + low,
                   -low});
    task_.worker.did(8 * span.length * count);
    return total;
  }

  void dots(const Slice& slice, const FewVectors& few, const Matrix& sums, bool first) const {
    if (first)
      std::memset(sums.data, 0, (few.count - (read_.addend != 0 ? 1 : 0)) * sums.row_stride);
    if (slice.length == 0) return;
    const Index element = p_.element_bytes(), bytes = slice.length * element;
    const Matrix many = few_rows_ ? b_columns_ : p_.a;
    const bool in_place = blocking_.in_place;
    const Index loose =
        loose_rows(many, few_rows_ ? p_.n : p_.m, bytes, -bytes & (p_.kernel->vector_bytes - 1));
    for_each_piece(many_, blocking_.block_rows, [&](Range some) {
      const Scratch::Scope scope(task_.scratch);
      const Matrix rows = in_place ? many.from(some.begin, slice.begin)
                          : p_.quantizes_rows
                              ? quantize_rows(task_, some, slice)
                              : copy_rows(*p_.kernel, many, element, some, slice, task_.scratch);
      engine_.dots({few, rows.data, rows.row_stride, slice.length, some.size(),
                    in_place ? std::min(loose - some.begin, some.size()) : some.size(), read_.many,
                    sums.at(0, some.begin - many_.begin), sums.row_stride});
      task_.worker.did(8 * slice.length * some.size());
    });
  }

  const Task& task_;
  const Product& p_;
  const Engine& engine_;
  const Blocking& blocking_;
  bool few_rows_;
  Index few_;
  Range many_;
  Matrix b_columns_;
  Readings read_;
};

}  // namespace

void run_skinny(const Task& task, const Blocking& blocking) {
  Output output(task);
  const SkinnyLoops loops(task, blocking);
  output.for_each_span([&](const Slice& span) { loops.run_span(span, output); });
}

}  // namespace fastgemm
