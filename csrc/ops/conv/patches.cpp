// Builds the table of patches one run at a time, along each line of the output.
#include "ops/conv/patches.h"

#include "ops/gemm/rows.h"

namespace fastgemm {
namespace {

// One run's place in each of some neighbouring patches along one row of the output.
class RunWalk {
 public:
  RunWalk(const Patches& patches, const Byte* image, Index output_y, Index tap_y, Index tap_x)
      : images_(patches.images), layout_(patches.layout), first_x_(images_.x.position(0, tap_x)) {
    const Index y = images_.y.position(output_y, tap_y);
    is_padding_ = !images_.y.contains(y);
    line_ = is_padding_ ? image : image + y * images_.row_bytes();
  }

  bool is_padding(Index output_x) const {
    return is_padding_ || x_of(output_x) + layout_.run_taps <= 0 ||
           x_of(output_x) >= images_.x.size;
  }
  const Byte* at(Index output_x) const { return line_ + x_of(output_x) * images_.pixel_bytes; }
  Index step() const { return images_.x.stride * images_.pixel_bytes; }

  // Those of `pixels` whose run lies inside the image, with `reach` bytes to read from its start.
  Range inside(Range pixels, Index reach) const {
    if (is_padding_) return {pixels.begin, pixels.begin};
    const Byte* end = images_.end();
    while (pixels.size() > 0 && x_of(pixels.begin) < 0) ++pixels.begin;
    const auto overruns = [&](Index x) {
      return x_of(x) + layout_.run_taps > images_.x.size || end - at(x) < reach;
    };
    while (pixels.size() > 0 && overruns(pixels.end - 1)) --pixels.end;
    return pixels;
  }

  // Copies these bytes of a run that may lie partly or wholly in the padding.
  void copy(Index output_x, Range bytes, Byte* target) const {
    const Index x = x_of(output_x), taps = is_padding_ ? 0 : layout_.run_taps;
    const auto byte_of = [&](Index tap) {
      return std::clamp(std::clamp<Index>(tap, 0, taps) * layout_.tap_bytes, bytes.begin,
                        bytes.end);
    };
    const Range pixels{byte_of(-x), byte_of(images_.x.size - x)};
    if (pixels.begin > bytes.begin)
      std::memset(target, images_.padding, pixels.begin - bytes.begin);
    if (pixels.size() > 0)
      std::memcpy(target + pixels.begin - bytes.begin, at(output_x) + pixels.begin, pixels.size());
    if (bytes.end > pixels.end)
      std::memset(target + pixels.end - bytes.begin, images_.padding, bytes.end - pixels.end);
  }

 private:
  Index x_of(Index output_x) const { return first_x_ + output_x * images_.x.stride; }

  const Images& images_;
  const PatchLayout& layout_;
  Index first_x_;
  bool is_padding_;
  const Byte* line_;
};

template <class Action>
void for_each_outside(Range pixels, Range inside, Action action) {
  for (Index x = pixels.begin; x < inside.begin; ++x) action(x);
  for (Index x = inside.end; x < pixels.end; ++x) action(x);
}

// Calls action(run, walk, pixels, offset) for each of `runs` in each row of the output that `rows`
// touch; pixel x is the table's row x + offset.
template <class Action>
void for_each_walk(const Patches& patches, const Byte* data, Range rows, Range runs,
                   Action action) {
  const Images& images = patches.images;
  const Index width = images.x.outputs, first_tap = runs.begin * patches.layout.run_taps,
              first_y = first_tap / images.x.taps, first_x = first_tap % images.x.taps;
  for (Index line = rows.begin / width; line * width < rows.end; ++line) {
    const Index first = line * width, y = line % images.y.outputs;
    const Byte* image = data + line / images.y.outputs * images.y.size * images.row_bytes();
    const Range pixels{std::max<Index>(rows.begin - first, 0), std::min(rows.end - first, width)};
    for (Index run = runs.begin, tap_y = first_y, tap_x = first_x; run < runs.end; ++run) {
      action(run, RunWalk(patches, image, y, tap_y, tap_x), pixels, first - rows.begin);
      tap_x += patches.layout.run_taps;
      if (tap_x == images.x.taps) {
        tap_x = 0;
        ++tap_y;
      }
    }
  }
}

RowTable point_at_runs(const Patches& patches, const Byte* data, Range rows, const Slice& slice,
                       Range bytes, Index reach, Scratch& scratch) {
  const TableBuilder table(rows.size(), slice.segments, scratch);
  const Byte* padding = nullptr;
  const Range runs{slice.first_segment, slice.first_segment + slice.segments};
  for_each_walk(
      patches, data, rows, runs, [&](Index run, const RunWalk& walk, Range pixels, Index offset) {
        const Byte** pointers = table.segment(run - runs.begin) + offset;
        const Range inside = walk.inside(pixels, bytes.begin + reach);
        const Byte* next = walk.at(inside.begin) + bytes.begin;
        for (Index x = inside.begin, step = walk.step(); x < inside.end; ++x, next += step)
          pointers[x] = next;
        for_each_outside(pixels, inside, [&](Index x) {
          if (walk.is_padding(x) && padding != nullptr) {
            pointers[x] = padding;
            return;
          }
          Byte* copy = scratch.take(reach);
          walk.copy(x, bytes, copy);
          pointers[x] = copy;
          if (walk.is_padding(x)) padding = copy;
        });
      });
  return table.finish(slice.length);
}

// Moves whole vectors. What one run writes too far, the next run of that patch overwrites.
template <Index Bytes>
void copy_runs(const Byte* from, Index from_step, Byte* to, Index to_step, Index count) {
#pragma GCC unroll 4
  for (Index i = 0; i < count; ++i) std::memcpy(to + i * to_step, from + i * from_step, Bytes);
}

constexpr Index kLongestGatheredRun = 32;

RowTable gather_patches(const Patches& patches, const Byte* data, Range rows, const Slice& slice,
                        Range bytes, Index reach, Scratch& scratch) {
  const Index run_bytes = patches.layout.run_taps * patches.layout.tap_bytes;
  const Index moved = run_bytes <= 16 ? 16 : kLongestGatheredRun;
  const Index stride = odd_stride(std::max(reach, bytes.size() + moved));
  Byte* gathered = scratch.take(rows.size() * stride);
  const Range runs{bytes.begin / run_bytes, ceil_div(bytes.end, run_bytes)};
  for_each_walk(
      patches, data, rows, runs, [&](Index run, const RunWalk& walk, Range pixels, Index offset) {
        const Range part{std::max<Index>(bytes.begin - run * run_bytes, 0),
                         std::min(bytes.end - run * run_bytes, run_bytes)};
        const auto target = [&](Index x) {
          return gathered + (x + offset) * stride + run * run_bytes + part.begin - bytes.begin;
        };
        const Range inside = walk.inside(pixels, part.begin + moved);
        (moved == 16 ? copy_runs<16>
                     : copy_runs<kLongestGatheredRun>)(walk.at(inside.begin) + part.begin,
                                                       walk.step(), target(inside.begin), stride,
                                                       inside.size());
        for_each_outside(pixels, inside, [&](Index x) { walk.copy(x, part, target(x)); });
      });
  return table_of(gathered, stride, rows.size(), slice.length, scratch);
}

}  // namespace

PatchLayout::PatchLayout(const Kernel& kernel, Type type, const FilterShape& shape,
                         Index dilation_x)
    : run_taps(shape.groups == 1 && dilation_x == 1 ? shape.width : 1),
      tap_bytes(shape.channels * size_of(type)) {
  const Index runs = shape.height * shape.width / run_taps, length = run_taps * shape.channels,
              bytes = run_taps * tap_bytes;
  const bool wasteful =
      5 * align_up(length, kernel.engine(type).gemm.depth_step) > 6 * length || bytes < 16;
  gathered = runs > 1 && bytes > 0 && bytes <= kLongestGatheredRun && wasteful;
  depth = gathered ? Slice{0, 1, 0, runs * length} : Slice{0, runs, 0, length};
}

RowTable Patches::fetch(const Product& p, Range rows, const Slice& slice, Index reach,
                        Scratch& scratch) const {
  const Range bytes{slice.begin * size_of(p.a_type),
                    (slice.begin + slice.length) * size_of(p.a_type)};
  return (layout.gathered ? gather_patches : point_at_runs)(*this, p.a.data, rows, slice, bytes,
                                                            reach, scratch);
}

}  // namespace fastgemm
