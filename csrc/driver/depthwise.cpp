#include "driver/depthwise.h"

#include "driver/blocking.h"
#include "driver/output.h"

namespace fastgemm {
namespace {

template <class Unit>
void repeat_units(const Byte* __restrict source, Index count, Index times,
                  Byte* __restrict target) {
  if (times == 2) {
    for (Index i = 0; i < count; ++i) {
      std::memcpy(target + 2 * i * sizeof(Unit), source + i * sizeof(Unit), sizeof(Unit));
      std::memcpy(target + (2 * i + 1) * sizeof(Unit), source + i * sizeof(Unit), sizeof(Unit));
    }
    return;
  }
  // Every store runs ahead, and the next one mends it.
  using Vector __attribute__((vector_size(16))) = Unit;
  const Index bytes = times * Index{sizeof(Unit)};
  for (Index i = 0; i < count; ++i, target += bytes) {
    Unit unit;
    std::memcpy(&unit, source + i * sizeof unit, sizeof unit);
    const Vector repeated = Vector{} + unit;
    for (Index at = 0; at < bytes; at += sizeof repeated)
      std::memcpy(target + at, &repeated, sizeof repeated);
  }
}

}  // namespace

DepthwiseFilter::DepthwiseFilter(const Kernel& kernel, Type type, const Matrix& taps, Index height,
                                 Index width, Index channels,
                                 const PerIndex<std::int32_t>& zero_point)
    : sums_(channels) {
  const bool real = type == Type::kFloat32;
  const Index group = engine_for(kernel, type).depthwise_group, unit = real ? 4 : group;
  line_count_ = ceil_div(height, group);
  const auto weight = [&](Index tap, Index c) {
    const Byte value = *taps.at(tap, c);
    return (type == Type::kInt8 ? int{static_cast<std::int8_t>(value)} : int{value}) -
           zero_point[c];
  };
  for (Index c = 0; c < channels && !real; ++c) {
    for (Index tap = 0; tap < height * width; ++tap) {
      sums_[c] += weight(tap, c);
      layers_ = std::max(layers_, ceil_div(std::abs(weight(tap, c)), 127));
    }
  }
  const Index tap_bytes = channels * unit, layer_bytes = line_count_ * width * tap_bytes;
  const Index bytes = layers_ * layer_bytes + 4 * kMaxVectorBytes;
  weights_ = allocate(bytes);
  std::memset(weights_.get(), 0, bytes);
  for (Index c = 0; c < channels; ++c) {
    for (Index y = 0; y < height; ++y) {
      Byte* target = weights_.get() + y / group * width * tap_bytes + c * unit + y % group;
      for (Index tap = y * width; tap < (y + 1) * width; ++tap, target += tap_bytes) {
        if (real) std::memcpy(target, taps.at(tap, c), 4);
        for (int rest = real ? 0 : weight(tap, c), layer = 0; rest != 0; ++layer) {
          const int part = std::clamp(rest, -127, 127);
          target[layer * layer_bytes] = static_cast<Byte>(part);
          rest -= part;
        }
      }
    }
  }
}

class DepthwiseFilter::Loops {
 public:
  Loops(const DepthwiseFilter& filter, const Task& task)
      : filter_(filter),
        task_(task),
        p_(task.product),
        patches_(*p_.patches),
        engine_(p_.engine()),
        output_(task),
        shift_(shift_to(mixes_signs(engine_), p_.a_type)),
        inputs_(patches_.pixel_bytes / p_.element_bytes()),
        unit_(engine_.depthwise_group * p_.element_bytes()),
        start_(task.scratch.take<std::int32_t>(p_.n + kMaxPanelColumns)) {
    const Plan& plan = *p_.plan;
    for (Index c = 0; c < p_.n; ++c)
      start_[c] = plan.bias[c] - (plan.a_zero_point[0] + shift_) * filter.sums_[c];
  }

  void run() const {
    const Window& x = patches_.x;
    if (x.taps == 3 && patches_.y.taps == 3 && x.dilation == 1 && x.stride <= 2 &&
        p_.n == inputs_) {
      if (p_.is_real()) return run_real_3x3();
      // The fused loop gives each pixel a vector of its own, which few channels would waste.
      const bool suits = filter_.layers_ == 1 && p_.n >= std::min(p_.kernel->vector_bytes, 17);
      if (const FusedDepthwise fused = suits ? output_.fused_depthwise() : nullptr)
        return run_fused(fused);
    }
    // Interleaved lines and sums together should stay in L1, but short runs are all set-up.
    const Index fewest = p_.n > 1024 ? 4 : p_.is_real() && p_.n <= 256 ? 32 : 16;
    const Index limit = std::max<Index>((p_.is_real() ? 3072 : 6144) / p_.n, fewest);
    const Index run_pixels = even_piece(x.outputs, limit, 4);
    const Index padding_bytes =
        std::min(x.size, x.position(run_pixels, x.taps) + x.padding) * patches_.pixel_bytes;
    const Byte* padding = make_padding(padding_bytes);
    for (Index line = task_.rows.begin / x.outputs; line * x.outputs < task_.rows.end; ++line) {
      for_each_piece({0, x.outputs}, run_pixels, [&](Range pixels) {
        run_pixels_of(line, pixels, padding);
        task_.worker.did(16 * pixels.size() * p_.n * p_.depth.elements());
      });
    }
  }

 private:
  const Byte* make_padding(Index bytes) const {
    return static_cast<Byte*>(std::memset(task_.scratch.take(bytes), padding_byte(p_), bytes));
  }

  // The row of the image under this tap for a line of the output, from pixel x on; null if none.
  const Byte* image_row(Index line, Index tap, Index x) const {
    const Window& y = patches_.y;
    const Index at = y.position(line % y.outputs, tap);
    if (!y.contains(at)) return nullptr;
    return p_.a.data +
           ((line / y.outputs * y.size + at) * patches_.x.size + x) * patches_.pixel_bytes;
  }

  // Calls action(job, rows) with the image's own rows, each readable `excess` bytes past its end.
  // If `pairs`, a job takes two lines of the output where it can.
  template <class Action>
  void for_each_3x3(Index most_pixels, Index excess, bool pairs, Action action) const {
    const Window &x = patches_.x, &y = patches_.y;
    for_each_piece({0, x.outputs}, most_pixels, 4, [&](Range pixels) {
      const Scratch::Scope scope(task_.scratch);
      const Range xs = inside(wanted_by(pixels));
      const Index bytes = xs.size() * patches_.pixel_bytes, end = task_.rows.end / x.outputs;
      const Byte* padding = make_padding(bytes);
      for (Index line = task_.rows.begin / x.outputs; line < end;) {
        const Scratch::Scope inner(task_.scratch);
        const bool paired = pairs && line + 1 < end && (line + 1) % y.outputs != 0;
        const Index count = paired ? 3 + y.stride : 3;
        const Byte* lines[5];
        for (Index tap = 0; tap < count; ++tap) {
          const Byte* row = image_row(line, tap, xs.begin);
          if (row != nullptr && patches_.end - row < bytes + excess)
            row = static_cast<Byte*>(std::memcpy(task_.scratch.take(bytes), row, bytes));
          lines[tap] = row != nullptr ? row : padding;
        }
        action(job_for(lines, count, xs, pixels, {}),
               Range{line * x.outputs + pixels.begin, line * x.outputs + pixels.end});
        task_.worker.did(16 * pixels.size() * p_.n * p_.depth.elements());
        line += paired ? 2 : 1;
      }
    });
  }

  void run_fused(FusedDepthwise fused) const {
    for_each_3x3(std::max<Index>(16384 / p_.n, 16), kMaxVectorBytes, false,
                 [&](const DepthwiseJob& job, Range rows) {
                   fused(job,
                         output_.stage_job(rows, task_.columns, {}, p_.out.from(rows.begin, 0)));
                 });
  }

  void run_real_3x3() const {
    const bool pairs = patches_.y.stride == patches_.x.stride && patches_.y.dilation == 1;
    const Index width = patches_.x.outputs;
    // Sums that wait for a stage should stay in L1.
    const Index most = output_.holds_sums() ? 16384 : 2048;
    for_each_3x3(std::max<Index>(most / p_.n, 16), 0, pairs, [&](DepthwiseJob job, Range rows) {
      job.sums = p_.out.at(rows.begin, 0);
      job.sums_stride = p_.out.row_stride;
      job.next_line = width * p_.out.row_stride;
      const Index lines = job.line_count == 3 ? 1 : 2;
      if (output_.holds_sums()) return engine_.depthwise_3x3(job);
      job.sums_stride = align_up(p_.n * 4, p_.kernel->vector_bytes);
      job.next_line = rows.size() * job.sums_stride;
      job.sums = task_.scratch.take(lines * job.next_line);
      engine_.depthwise_3x3(job);
      for (Index i = 0; i < lines; ++i) {
        output_.take({rows.begin + i * width, rows.end + i * width}, task_.columns,
                     job.sums + i * job.next_line, job.sums_stride);
      }
    });
  }

  // The positions along a line that these outputs read, and those of them in the image.
  Range wanted_by(Range pixels) const {
    const Window& x = patches_.x;
    return {x.position(pixels.begin, 0), x.position(pixels.end - 1, x.taps - 1) + 1};
  }
  Range inside(Range xs) const {
    const Index size = patches_.x.size;
    return {std::clamp<Index>(xs.begin, 0, size), std::clamp<Index>(xs.end, 0, size)};
  }

  DepthwiseJob job_for(const Byte* const* lines, Index count, Range span, Range pixels,
                       const Matrix& sums) const {
    const Window& x = patches_.x;
    return {lines,
            count,
            span.size(),
            p_.n,
            x.position(pixels.begin, 0) - span.begin,
            x.stride,
            x.dilation,
            x.taps,
            fill(),
            flip_of(shift_),
            filter_.weights_.get(),
            start_,
            pixels.size(),
            sums.data,
            sums.row_stride,
            0};
  }

  // Rows of the image from `first_tap` on, interleaved, with each channel once per output.
  // The line covers `span`, of which `xs` lies in the image.
  const Byte* make_line(Index line, Index first_tap, Range xs, Range span,
                        const Byte* padding) const {
    const Byte* rows[4];
    for (Index g = 0; g < engine_.depthwise_group; ++g) {
      // Rows past the filter's last meet zero weights.
      const Byte* row = image_row(line, std::min(first_tap + g, patches_.y.taps - 1), xs.begin);
      rows[g] = row != nullptr ? row : padding;
    }
    const Index count = xs.size() * inputs_, before = (xs.begin - span.begin) * inputs_ * unit_;
    const Byte* result = rows[0];
    if (engine_.depthwise_group > 1) {
      const Index bytes = span.size() * inputs_ * unit_, end = before + count * unit_;
      Byte* interleaved = task_.scratch.take(bytes + kMaxVectorBytes * unit_);
      engine_.interleave(rows, count, flip_of(shift_), interleaved + before);
      if (before > 0) std::memset(interleaved, fill(), before);
      if (end < bytes) std::memset(interleaved + end, fill(), bytes - end);
      result = interleaved;
    }
    if (p_.n == inputs_) return result;
    Byte* repeated = task_.scratch.take(span.size() * p_.n * unit_);
    (unit_ == 4
         ? repeat_units<std::uint32_t>
         : repeat_units<std::uint8_t>)(result, span.size() * inputs_, p_.n / inputs_, repeated);
    return repeated;
  }

  Byte fill() const { return padding_byte(p_) ^ flip_of(shift_); }

  void run_pixels_of(Index line, Range pixels, const Byte* padding) const {
    const Scratch::Scope scope(task_.scratch);
    const Window& x = patches_.x;
    const Index count = filter_.line_count_ * filter_.layers_;
    const Range wanted = wanted_by(pixels), xs = inside(wanted);
    // A line that is copied anyway takes a thin margin of padding along, which spares the kernel
    // its checks.
    const bool pads =
        engine_.depthwise_group > 1 && xs.size() > 0 && wanted.size() - xs.size() <= 4;
    const Range span = pads ? wanted : xs;
    auto** lines = task_.scratch.take<const Byte*>(count);
    for (Index i = 0; i < count; ++i) {
      lines[i] = i < filter_.line_count_
                     ? make_line(line, i * engine_.depthwise_group, xs, span, padding)
                     : lines[i - filter_.line_count_];
    }
    const Range rows{line * x.outputs + pixels.begin, line * x.outputs + pixels.end};
    const Index stride = align_up(p_.n * 4, p_.kernel->vector_bytes);
    const Matrix sums = output_.holds_sums()
                            ? p_.out.from(rows.begin, 0)
                            : Matrix{task_.scratch.take(rows.size() * stride), stride, 4};
    engine_.depthwise(job_for(lines, count, span, pixels, sums));
    if (!output_.holds_sums()) output_.take(rows, task_.columns, sums.data, sums.row_stride);
  }

  const DepthwiseFilter& filter_;
  const Task& task_;
  const Product& p_;
  const Patches& patches_;
  const Engine& engine_;
  Output output_;
  int shift_;
  Index inputs_, unit_;
  std::int32_t* start_;
};

void DepthwiseFilter::run(const Product& p, Team team) const {
  if (p.m == 0 || p.n == 0) return;
  const Index width = p.patches->x.outputs, lines = p.m / width;
  team.threads = useful_threads(static_cast<double>(p.m * p.n * p.depth.elements()) *
                                    (p.is_real() ? 5 : 3) / p.kernel->vector_bytes,
                                team.threads);
  const Index tasks = team.threads == 1 ? 1 : std::min<Index>(lines, Index{2} * team.threads);
  for_each_task(team, tasks, [&](Index i, Worker& worker) {
    const Task task(p, {lines * i / tasks * width, lines * (i + 1) / tasks * width}, {0, p.n},
                    worker);
    Loops(*this, task).run();
  });
}

}  // namespace fastgemm
