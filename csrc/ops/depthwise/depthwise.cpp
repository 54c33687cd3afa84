// The walk over an image that all the depthwise kernels share.
//
// The kernels know no dilation. Outputs that lie one *period* apart read inputs that lie one
// dilation apart, so each such set of outputs is an ordinary convolution of every few pixels. That
// would leap through memory if the dilation is large, and then each tap gets a band of its own.
#include "ops/depthwise/depthwise.h"

#include <numeric>

#include "ops/depthwise/band.h"
#include "runtime/tuning.h"

namespace fastgemm {
namespace {

bool has_far_taps(const Window& x) { return x.dilation > 36; }
Index period_of(const Window& w) { return w.dilation / std::gcd(w.stride, w.dilation); }
Index undilated_stride(const Window& w) { return w.stride / std::gcd(w.stride, w.dilation); }

FusedDepthwise fused_3x3(const DepthwiseFilter& filter, const Plan& plan) {
  const Index depth = filter.shape.depth();
  if (filter.loops.choose_fused_3x3 == nullptr || plan.is_wide(depth)) return nullptr;
  return filter.loops.choose_fused_3x3(plan.stage_for(depth));
}

class Walk {
 public:
  Walk(const DepthwiseFilter& filter, const Images& images, const Plan& plan, const Matrix& out,
       Worker& worker)
      : filter_(filter),
        images_(images),
        out_(out),
        worker_(worker),
        scratch_(worker.scratch),
        output_(filter.kernel, plan, filter.shape.depth(), {out}, worker),
        path_(choose_path(filter, images, plan)),
        fused_(path_ == DepthwisePath::kFused3x3 ? fused_3x3(filter, plan) : nullptr),
        x_(images.x),
        band_count_(has_far_taps(x_) ? x_.taps : 1) {
    if (has_far_taps(x_)) x_.taps = x_.dilation = 1;
    const Index channels = filter.shape.outputs;
    const int shift = shift_to(filter.loops.unsigned_input, images.type),
              zero = plan.a_zero_point[0] + shift;
    auto* start = scratch_.take<std::int32_t>(channels + kMaxPanelColumns);
    const bool has_bias = !plan.is_wide(filter.shape.depth());
    for (Index c = 0; c < channels; ++c)
      start[c] = (has_bias ? plan.bias[c] : 0) - zero * filter.sums[c];
    flip_ = flip_of(shift);
    job_.fill = images.padding ^ flip_;
    job_.stride = undilated_stride(x_);
    job_.taps = x_.taps;
    job_.weights = filter.weights.get();
    job_.start = start;
    job_.channels = channels;
    job_.lines = lines_ =
        scratch_.take<const Byte*>(filter.layers * band_count_ * (images.y.taps + 2));
    const bool reads_in_place =
        (fused_ != nullptr || path_ == DepthwisePath::kF32_3x3) && filter.repeats == 1;
    // The copies and the sums of a band should stay in L1, but a short band is all set-up.
    const bool keeps_nothing = reads_in_place && (fused_ != nullptr || output_.holds_sums());
    const Index elements =
        keeps_nothing ? 16384 : tuning.l1_room() / (plan.integer_sums ? 4 : 8) / band_count_;
    most_pixels_ =
        ceil_div(std::max<Index>(elements / channels, 16), std::max<Index>(job_.stride / 2, 1));
    if (!reads_in_place) return;
    const Index bytes =
        std::min(x_.size, (most_pixels_ + 10) * job_.stride * x_.dilation) * images.pixel_bytes;
    padding_row_ = static_cast<Byte*>(std::memset(scratch_.take(bytes), images.padding, bytes));
    const Index all_bytes =
        images.end() - images.data + images.count * images.y.outputs * x_.outputs * out.row_stride;
    if (channels < 128 || x_.dilation > 1 || tuning.level_of(all_bytes) != CacheLevel::kMemory)
      return;
    job_.input_ahead = images.y.dilation * images.row_bytes();
    job_.output_ahead = keeps_nothing ? period_of(images.y) * x_.outputs * out.row_stride : 0;
  }

  // These lines of one image's output.
  void run(Index image, Range lines) {
    const Index period = period_of(x_);
    for (Index phase = 0; phase < std::min(period, x_.outputs); ++phase) {
      const Index count = ceil_div(x_.outputs - phase, period);
      for_each_piece({0, count}, even_piece(count, most_pixels_, most_pixels_ < 8 ? 1 : 8),
                     [&](Range pixels) {
                       job_.pixels = pixels.size();
                       run_band(image, lines, phase + pixels.begin * period);
                     });
    }
  }

 private:
  void run_band(Index image, Range lines, Index first_x) {
    const Scratch::Scope scope(scratch_);
    Band* bands = scratch_.take<Band>(band_count_);
    const Index span = (job_.pixels - 1) * job_.stride + job_.taps;
    for (Index i = 0; i < band_count_; ++i)
      new (bands + i) Band(filter_, images_, image, images_.x.position(first_x, i), x_.dilation,
                           span, scratch_);
    const Window& y = images_.y;
    const Index period = period_of(y), stride = undilated_stride(y),
                line_bytes = x_.outputs * out_.row_stride;
    const Index pixel_stride = period_of(x_) * out_.row_stride;
    const bool pairs = path_ == DepthwisePath::kF32_3x3 && stride == job_.stride;
    for (Index first = lines.begin; first < std::min(lines.begin + period, lines.end); ++first) {
      for (Index line = first, top = 0, count = 1; line < lines.end;
           line += count * period, top += count * stride) {
        const Scratch::Scope inner(scratch_);
        count = pairs && line + period < lines.end ? 2 : 1;
        find_lines(bands, line, top, y.taps + (count - 1) * stride);
        Byte* target = out_.at(first_x, 0) + (image * y.outputs + line) * line_bytes;
        compute({target, pixel_stride, out_.column_stride}, count == 2 ? period * line_bytes : 0);
        worker_.did(16 * job_.pixels * job_.channels * filter_.shape.depth());
      }
    }
  }

  // Points the job at `rows` rows of input for this line, of which the first has the number `top`.
  void find_lines(Band* bands, Index line, Index top, Index rows) {
    const Window& y = images_.y;
    const bool in_place = padding_row_ != nullptr &&
                          ((images_.pixel_bytes & (filter_.kernel.vector_bytes - 1)) == 0 ||
                           bands->is_loose(y.position(line, rows - 1)));
    const Index ways = fused_ == nullptr ? filter_.interleave : 1;
    job_.width = in_place ? bands->inside.size() : bands->span;
    job_.pitch = in_place ? bands->pitch : bands->copy_pitch * ways;
    job_.first_x = in_place ? -bands->inside.begin : 0;
    job_.flip = in_place ? flip_ : 0;
    const auto row = [&](Band& band, Index tap) {
      if (!in_place) return band.padded(y.position(line, tap), top + tap);
      const Byte* pixels = band.in_place(y.position(line, tap));
      return pixels != nullptr ? pixels : padding_row_;
    };
    const auto interleaved = [&](Band& band, Index tap) {
      const Byte* four[4];
      // Rows past the filter's last meet zero weights.
      for (Index r = 0; r < 4; ++r)
        four[r] = r == 0 || tap + r < rows ? row(band, tap + r) : four[r - 1];
      Byte* mixed = scratch_.take(align_up(band.span * job_.channels, kMaxVectorBytes) * 4);
      filter_.loops.interleave_rows(four, band.span * job_.channels, mixed);
      return mixed;
    };
    Index count = 0;
    for (Index tap = 0; tap < rows; tap += ways) {
      for (Index i = 0; i < band_count_; ++i)
        lines_[count++] = ways > 1 ? interleaved(bands[i], tap) : row(bands[i], tap);
    }
    job_.line_count = count * filter_.layers;
    for (Index i = count; i < job_.line_count; ++i) lines_[i] = lines_[i - count];
  }

  // Computes the job into `out`, and a second line `next_line` bytes further on unless that is 0.
  void compute(const Matrix& out, Index next_line) {
    const Range pixels{0, job_.pixels}, channels{0, job_.channels};
    if (fused_ != nullptr) return fused_(job_, output_.stage_job(pixels, channels, {}, out));
    const bool direct = output_.holds_sums();
    job_.sums_stride =
        direct ? out.row_stride : align_up(job_.channels * 4, filter_.kernel.vector_bytes);
    const Index next_sums = direct ? next_line : job_.pixels * job_.sums_stride;
    job_.sums = direct ? out.data : scratch_.take(2 * next_sums);
    if (path_ == DepthwisePath::kF32_3x3)
      filter_.loops.f32_3x3(job_, next_sums);
    else if (path_ == DepthwisePath::kAnyFilter)
      filter_.loops.any_filter(job_);
    else
      filter_.loops.small_groups(job_, {filter_.words, static_cast<Index>(filter_.vectors.size()),
                                        filter_.vectors.data(), filter_.lanes.data()});
    for (Index i = 0; !direct && i < (next_line != 0 ? 2 : 1); ++i) {
      output_.to.out = {out.data + i * next_line, out.row_stride, out.column_stride};
      output_.take(pixels, channels, {job_.sums + i * next_sums, job_.sums_stride, 4});
    }
  }

  const DepthwiseFilter& filter_;
  const Images& images_;
  const Matrix& out_;
  Worker& worker_;
  Scratch& scratch_;
  Output output_;
  DepthwisePath path_;
  FusedDepthwise fused_;
  Window x_;  // as each band sees it
  Index band_count_, most_pixels_;
  LineJob job_{};
  const Byte** lines_;
  Byte flip_;
  const Byte* padding_row_ = nullptr;  // unless the kernel cannot read the image in place
};

}  // namespace

DepthwisePath choose_path(const DepthwiseFilter& filter, const Images& images, const Plan& plan) {
  if (filter.has_groups()) return DepthwisePath::kSmallGroups;
  const bool is_3x3 = images.y.taps == 3 && images.x.taps == 3 && !has_far_taps(images.x) &&
                      undilated_stride(images.x) <= 2;
  if (is_3x3 && filter.loops.f32_3x3 != nullptr) return DepthwisePath::kF32_3x3;
  // The fused loop gives each pixel a vector of bytes, which very few channels would waste.
  const bool fuses = is_3x3 && filter.layers == 1 &&
                     filter.shape.outputs >= std::min(filter.kernel.vector_bytes, 17);
  return fuses && fused_3x3(filter, plan) != nullptr ? DepthwisePath::kFused3x3
                                                     : DepthwisePath::kAnyFilter;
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
    Walk walk(filter, images, plan, out, worker);
    const Range share{lines * i / tasks, lines * (i + 1) / tasks};
    for (Index image = share.begin / height; image * height < share.end; ++image)
      walk.run(image, {std::max<Index>(share.begin - image * height, 0),
                       std::min(share.end - image * height, height)});
  });
}

}  // namespace fastgemm
