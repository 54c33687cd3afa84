// The walk over an image that all the depthwise kernels share. It goes down one *band* of output
// columns at a time, so that the rows of input that neighbouring lines share are still in cache.
//
// The kernels know no dilation. Outputs that lie one *period* apart read inputs that lie one
// dilation apart, so each such set of outputs is an ordinary convolution of every few pixels.
#include "ops/depthwise/depthwise.h"

#include <numeric>
#include <utility>

#include "runtime/tuning.h"

namespace fastgemm {
namespace {

Index period_of(const Window& w) { return w.dilation / std::gcd(w.stride, w.dilation); }
Index undilated_stride(const Window& w) { return w.stride / std::gcd(w.stride, w.dilation); }

FusedDepthwise fused_3x3(const DepthwiseFilter& filter, const Plan& plan) {
  const Index depth = filter.shape.depth();
  if (filter.loops.choose_fused_3x3 == nullptr || plan.is_wide(depth)) return nullptr;
  return filter.loops.choose_fused_3x3(plan.stage_for(depth));
}

class BandWalk {
 public:
  BandWalk(const DepthwiseFilter& filter, const Images& images, const Plan& plan, const Matrix& out,
           Worker& worker)
      : filter_(filter),
        images_(images),
        out_(out),
        worker_(worker),
        scratch_(worker.scratch),
        output_(filter.kernel, plan, filter.shape.depth(), {out}, worker),
        path_(choose_path(filter, images, plan)),
        fused_(path_ == DepthwisePath::kFused3x3 ? fused_3x3(filter, plan) : nullptr) {
    const Index channels = filter.shape.outputs, element = size_of(images.type);
    const int shift = shift_to(filter.loops.unsigned_input, images.type),
              zero = plan.a_zero_point[0] + shift;
    auto* start = scratch_.take<std::int32_t>(channels + kMaxPanelColumns);
    const bool has_bias = !plan.is_wide(filter.shape.depth());
    for (Index c = 0; c < channels; ++c)
      start[c] = (has_bias ? plan.bias[c] : 0) - zero * filter.sums[c];
    flip_ = flip_of(shift);
    repeats_ = filter.has_groups() ? 1 : filter.shape.outputs_per_group();
    job_.fill = images.padding ^ flip_;
    job_.stride = undilated_stride(images.x);
    job_.taps = images.x.taps;
    job_.weights = filter.weights.get();
    job_.start = start;
    job_.channels = channels;
    // The sums and the rows of a band should stay in L1, but a short band is all set-up.
    const bool writes_results =
        fused_ != nullptr || (path_ == DepthwisePath::kF32_3x3 && output_.holds_sums());
    const Index budget =
        writes_results && repeats_ == 1 ? 16384 : 6144 / std::min<Index>(element, 2);
    most_pixels_ =
        ceil_div(std::max<Index>(budget / channels, 16), std::max<Index>(job_.stride / 2, 1));
    in_memory_ = tuning.level_of(images.end() - images.data +
                                 images.count * images.y.outputs * images.x.outputs *
                                     out.row_stride) == CacheLevel::kMemory;
    const Index widest =
        std::min(images.x.size, (most_pixels_ * 2 + 8) * job_.stride * images.x.dilation);
    if (is_3x3() && repeats_ == 1)
      padding_row_ = filled(widest * images.pixel_bytes, images.padding);
  }

  // These lines of one image's output.
  void run(Index image, Range lines) {
    const Index period = period_of(images_.x);
    for (Index phase = 0; phase < std::min(period, images_.x.outputs); ++phase) {
      const Index count = ceil_div(images_.x.outputs - phase, period);
      for_each_piece({0, count}, even_piece(count, most_pixels_, most_pixels_ < 8 ? 1 : 8),
                     [&](Range pixels) {
                       run_band(image, lines, phase + pixels.begin * period, pixels.size());
                     });
    }
  }

 private:
  bool is_3x3() const {
    return path_ == DepthwisePath::kFused3x3 || path_ == DepthwisePath::kF32_3x3;
  }
  Byte* filled(Index bytes, Byte value) const {
    return static_cast<Byte*>(std::memset(scratch_.take(bytes), value, bytes));
  }

  void run_band(Index image, Range lines, Index first_x, Index pixels) {
    const Scratch::Scope scope(scratch_);
    const Window &x = images_.x, &y = images_.y;
    // The band reads `span_` pixels of each row, of which those `inside_` lie in the image.
    const Index left = x.position(first_x, 0);
    span_ = (pixels - 1) * job_.stride + x.taps;
    const auto pixels_before = [&](Index position) {
      return std::min(ceil_div(std::max<Index>(position - left, 0), x.dilation), span_);
    };
    inside_ = {pixels_before(0), pixels_before(x.size)};
    corner_ = images_.row(image, 0) +
              (inside_.size() > 0 ? left + inside_.begin * x.dilation : 0) * images_.pixel_bytes;
    copies_ = nullptr;
    job_.pixels = pixels;
    const Index period = period_of(y), stride = undilated_stride(y);
    const bool pairs = path_ == DepthwisePath::kF32_3x3 && stride == job_.stride;
    rows_ = scratch_.take<const Byte*>(filter_.layers * (y.taps + 2));
    for (Index first = lines.begin; first < std::min(lines.begin + period, lines.end); ++first) {
      for (Index line = first, top = 0, count = 1; line < lines.end;
           line += count * period, top += count * stride) {
        count = pairs && line + period < lines.end ? 2 : 1;
        find_rows(line, top, y.taps + (count - 1) * stride);
        const Index pixel = (image * y.outputs + line) * x.outputs + first_x;
        run_line({out_.at(pixel, 0), period_of(x) * out_.row_stride, out_.column_stride},
                 count == 2 ? period * x.outputs * out_.row_stride : 0);
        worker_.did(16 * pixels * job_.channels * filter_.shape.depth());
      }
    }
  }

  // Points the job at the rows of input for a line, in the image if the kernel can read them there.
  void find_rows(Index line, Index top, Index count) {
    const Window& y = images_.y;
    const Index pitch = images_.x.dilation * images_.pixel_bytes;
    const Index last =
        std::clamp<Index>(y.position(line, count - 1), 0, std::max<Index>(y.size - 1, 0));
    const bool is_loose =
        images_.end() - corner_ - last * images_.row_bytes() - (inside_.size() - 1) * pitch >=
        align_up(images_.pixel_bytes, filter_.kernel.vector_bytes);
    const bool in_place = is_3x3() && repeats_ == 1 && is_loose;
    job_.lines = rows_;
    job_.line_count = count;
    job_.width = in_place ? inside_.size() : span_;
    job_.pitch = in_place ? pitch : images_.pixel_bytes * repeats_;
    job_.first_x = in_place ? -inside_.begin : 0;
    job_.flip = in_place ? flip_ : 0;
    for (Index tap = 0; tap < count; ++tap) {
      const Index at = y.position(line, tap);
      const Byte* row = y.contains(at) ? corner_ + at * images_.row_bytes() : nullptr;
      rows_[tap] = !in_place ? padded_copy(row, top + tap) : row != nullptr ? row : padding_row_;
    }
  }

  // The band's part of a row (null for padding): padded, flipped, dense, and with each channel once
  // for each of its outputs. A row serves several lines, so the last few are kept.
  const Byte* padded_copy(const Byte* row, Index number) {
    const Index slots = images_.y.taps + 2, pitch = job_.pitch,
                stride = odd_stride(span_ * pitch + kMaxVectorBytes);
    if (copies_ == nullptr) {
      copies_ = scratch_.take((slots + 2) * stride);
      copied_ = scratch_.take_zeros<const Byte*>(slots);
      std::memset(copies_ + slots * stride, job_.fill, stride);
    }
    if (row == nullptr) return copies_ + slots * stride;
    Byte* copy = copies_ + number % slots * stride;
    if (std::exchange(copied_[number % slots], row) == row) return copy;
    const Index pixel_bytes = images_.pixel_bytes, element = size_of(images_.type);
    Byte *target = copy + inside_.begin * pitch,
         *dense = repeats_ == 1 ? target : copies_ + (slots + 1) * stride;
    filter_.loops.copy_pixels(row, images_.x.dilation * pixel_bytes, inside_.size(), pixel_bytes,
                              flip_, dense);
    if (repeats_ > 1)
      filter_.kernel.elementwise->repeat(element, dense, inside_.size() * pixel_bytes / element,
                                         repeats_, target);
    if (inside_.begin > 0) std::memset(copy, job_.fill, inside_.begin * pitch);
    if (inside_.end < span_)
      std::memset(copy + inside_.end * pitch, job_.fill, (span_ - inside_.end) * pitch);
    return copy;
  }

  // Turns the job's rows into the filter's lines, once for each of its layers.
  void make_lines() {
    const Index count = filter_.line_count, ways = filter_.interleave, last = job_.line_count - 1;
    for (Index i = 0; ways > 1 && i < count; ++i) {
      // Rows past the filter's last meet zero weights.
      const Byte* rows[4];
      for (Index r = 0; r < ways; ++r) rows[r] = rows_[std::min(i * ways + r, last)];
      Byte* line = scratch_.take(align_up(span_ * job_.channels, kMaxVectorBytes) * ways);
      filter_.loops.interleave_rows(rows, span_ * job_.channels, line);
      rows_[i] = line;
    }
    job_.pitch *= ways;
    job_.line_count = count * filter_.layers;
    for (Index i = count; i < job_.line_count; ++i) rows_[i] = rows_[i - count];
  }

  // Computes the job into `out`, and a second line `next_line` bytes further on unless that is 0.
  void run_line(const Matrix& out, Index next_line) {
    const Scratch::Scope scope(scratch_);
    const Range pixels{0, job_.pixels}, channels{0, job_.channels};
    if (in_memory_) prefetch(out, next_line);
    if (fused_ != nullptr) return fused_(job_, output_.stage_job(pixels, channels, {}, out));
    const bool direct = output_.holds_sums();
    job_.sums_stride =
        direct ? out.row_stride : align_up(job_.channels * 4, filter_.kernel.vector_bytes);
    const Index next_sums = direct ? next_line : job_.pixels * job_.sums_stride;
    job_.sums = direct ? out.data : scratch_.take(2 * next_sums);
    if (path_ != DepthwisePath::kF32_3x3) make_lines();
    if (path_ == DepthwisePath::kF32_3x3)
      filter_.loops.f32_3x3(job_, next_sums);
    else if (path_ == DepthwisePath::kAnyFilter)
      filter_.loops.any_filter(job_);
    else
      filter_.loops.small_groups(job_, {filter_.words, static_cast<Index>(filter_.vectors.size()),
                                        filter_.vectors.data(), filter_.lanes.data()});
    for (Index i = 0; !direct && i < (next_line != 0 ? 2 : 1); ++i) {
      output_.to.out.data = out.data + i * next_line;
      output_.to.out.row_stride = out.row_stride;
      output_.take(pixels, channels, {job_.sums + i * next_sums, job_.sums_stride, 4});
    }
  }

  // The kernels walk down one vector of each pixel, which the hardware's prefetcher cannot follow.
  void prefetch(const Matrix& out, Index next_line) const {
    if (images_.x.dilation > 1) return;
    const auto fetch = [](const Byte* first, Index bytes) {
      for (Index at = 0; at < bytes; at += 64) __builtin_prefetch(first + at, 0, 2);
    };
    const Index lines = next_line != 0 ? 2 : 1,
                fresh = std::min(lines * job_.stride, job_.line_count);
    for (Index i = 0; is_3x3() && i < fresh; ++i)
      fetch(job_.lines[job_.line_count - 1 - i], job_.width * job_.pitch);
    for (Index i = 0; i < lines; ++i) fetch(out.data + i * next_line, job_.pixels * out.row_stride);
  }

  const DepthwiseFilter& filter_;
  const Images& images_;
  const Matrix& out_;
  Worker& worker_;
  Scratch& scratch_;
  Output output_;
  DepthwisePath path_;
  FusedDepthwise fused_;
  LineJob job_{};
  Byte flip_;
  bool in_memory_;
  Index repeats_, most_pixels_;
  const Byte* padding_row_ = nullptr;
  // The band at hand.
  Index span_ = 0;
  Range inside_{};
  const Byte* corner_ = nullptr;  // its first pixel inside the image's first row
  const Byte** rows_ = nullptr;
  Byte* copies_ = nullptr;         // a slot for each kept row, one of padding, and one to work in
  const Byte** copied_ = nullptr;  // the row that each slot holds
};

}  // namespace

DepthwisePath choose_path(const DepthwiseFilter& filter, const Images& images, const Plan& plan) {
  if (filter.has_groups()) return DepthwisePath::kSmallGroups;
  if (images.y.taps != 3 || images.x.taps != 3 || undilated_stride(images.x) > 2)
    return DepthwisePath::kAnyFilter;
  if (filter.loops.f32_3x3 != nullptr) return DepthwisePath::kF32_3x3;
  // The fused loop gives each pixel a vector of its own, which very few channels would waste.
  const bool fuses = filter.layers == 1 &&
                     filter.shape.outputs >= std::min(filter.kernel.vector_bytes, 17) &&
                     fused_3x3(filter, plan) != nullptr;
  return fuses ? DepthwisePath::kFused3x3 : DepthwisePath::kAnyFilter;
}

void run_depthwise(const DepthwiseFilter& filter, const Images& images, const Plan& plan,
                   const Matrix& out, const Team& team) {
  const Index height = images.y.outputs, lines = images.count * height;
  const double products = static_cast<double>(lines * images.x.outputs * filter.shape.outputs) *
                          static_cast<double>(filter.shape.depth());
  const Team sized =
      team.sized_for(products * (plan.integer_sums ? 3 : 5) / filter.kernel.vector_bytes);
  const Index tasks = std::min<Index>(lines, sized.threads == 1 ? 1 : 2 * sized.threads);
  for_each_task(sized, tasks, [&](Index i, Worker& worker) {
    BandWalk walk(filter, images, plan, out, worker);
    const Range share{lines * i / tasks, lines * (i + 1) / tasks};
    for (Index image = share.begin / height; image * height < share.end; ++image)
      walk.run(image, {std::max<Index>(share.begin - image * height, 0),
                       std::min(share.end - image * height, height)});
  });
}

}  // namespace fastgemm
