#include "driver/patches.h"

#include "driver/rows.h"

namespace fastgemm {
namespace {

// One run's place in each of some neighbouring patches along one row of the output.
class RunWalk {
 public:
  RunWalk(const Product& p, const Byte* image, Index output_y, Index tap_y, Index tap_x)
      : patches_(*p.patches), fill_(padding_byte(p)) {
    const Index y = patches_.y.position(output_y, tap_y);
    first_x_ = patches_.x.position(0, tap_x);
    is_padding_ = !patches_.y.contains(y);
    line_ = is_padding_ ? image : image + y * patches_.x.size * patches_.pixel_bytes;
  }

  bool is_padding(Index output_x) const {
    return is_padding_ || x_of(output_x) + patches_.layout.run_taps <= 0 ||
           x_of(output_x) >= patches_.x.size;
  }
  const Byte* at(Index output_x) const { return line_ + x_of(output_x) * patches_.pixel_bytes; }
  Index step() const { return patches_.x.stride * patches_.pixel_bytes; }

  // Those of `pixels` whose run lies inside the image, with `reach` bytes to read from its start.
  Range inside(Range pixels, Index reach) const {
    if (is_padding_) return {pixels.begin, pixels.begin};
    while (pixels.size() > 0 && x_of(pixels.begin) < 0) ++pixels.begin;
    const auto overruns = [&](Index x) {
      return x_of(x) + patches_.layout.run_taps > patches_.x.size || patches_.end - at(x) < reach;
    };
    while (pixels.size() > 0 && overruns(pixels.end - 1)) --pixels.end;
    return pixels;
  }

  // Copies these bytes of a run that may lie partly or wholly in the padding.
  void copy(Index output_x, Range bytes, Byte* target) const {
    const Index x = x_of(output_x), taps = is_padding_ ? 0 : patches_.layout.run_taps;
    const auto byte_of = [&](Index tap) {
      return std::clamp(std::clamp<Index>(tap, 0, taps) * patches_.tap_bytes, bytes.begin,
                        bytes.end);
    };
    const Range real{byte_of(-x), byte_of(patches_.x.size - x)};
    if (real.begin > bytes.begin) std::memset(target, fill_, real.begin - bytes.begin);
    if (real.size() > 0)
      std::memcpy(target + real.begin - bytes.begin, at(output_x) + real.begin, real.size());
    if (bytes.end > real.end)
      std::memset(target + real.end - bytes.begin, fill_, bytes.end - real.end);
  }

 private:
  Index x_of(Index output_x) const { return first_x_ + output_x * patches_.x.stride; }

  const Patches& patches_;
  Byte fill_;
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
void for_each_walk(const Product& p, Range rows, Range runs, Action action) {
  const Patches& patches = *p.patches;
  const Index width = patches.x.outputs,
              image_bytes = patches.y.size * patches.x.size * patches.pixel_bytes;
  const Index first_tap = runs.begin * patches.layout.run_taps,
              first_y = first_tap / patches.x.taps, first_x = first_tap % patches.x.taps;
  for (Index line = rows.begin / width; line * width < rows.end; ++line) {
    const Index first = line * width, y = line % patches.y.outputs;
    const Byte* image = p.a.data + line / patches.y.outputs * image_bytes;
    const Range pixels{std::max<Index>(rows.begin - first, 0), std::min(rows.end - first, width)};
    for (Index run = runs.begin, tap_y = first_y, tap_x = first_x; run < runs.end; ++run) {
      action(run, RunWalk(p, image, y, tap_y, tap_x), pixels, first - rows.begin);
      tap_x += patches.layout.run_taps;
      if (tap_x == patches.x.taps) {
        tap_x = 0;
        ++tap_y;
      }
    }
  }
}

RowTable point_at_runs(const Product& p, Range rows, const Slice& slice, Index reach,
                       Scratch& scratch) {
  const TableBuilder table(rows.size(), slice.segments, scratch);
  const Range bytes{slice.begin * p.element_bytes(),
                    (slice.begin + slice.length) * p.element_bytes()};
  const Byte* padding = nullptr;
  const Range runs{slice.first_segment, slice.first_segment + slice.segments};
  for_each_walk(p, rows, runs, [&](Index run, const RunWalk& walk, Range pixels, Index offset) {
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

// Moves whole vectors: each run overwrites what the last one wrote too far.
template <Index Bytes>
void copy_runs(const Byte* from, Index from_step, Byte* to, Index to_step, Index count) {
#pragma GCC unroll 4
  for (Index i = 0; i < count; ++i) std::memcpy(to + i * to_step, from + i * from_step, Bytes);
}

constexpr Index kLongestGatheredRun = 32;

RowTable gather_patches(const Product& p, Range rows, const Slice& slice, Index reach,
                        Scratch& scratch) {
  const Index run_bytes = p.patches->layout.run_taps * p.patches->tap_bytes;
  const Range bytes{slice.begin * p.element_bytes(),
                    (slice.begin + slice.length) * p.element_bytes()};
  const Index moved = run_bytes <= 16 ? 16 : kLongestGatheredRun;
  const Index stride = align_up(std::max(reach, bytes.size() + moved), 64) | 64;
  Byte* gathered = scratch.take(rows.size() * stride);
  const Range runs{bytes.begin / run_bytes, ceil_div(bytes.end, run_bytes)};
  for_each_walk(p, rows, runs, [&](Index run, const RunWalk& walk, Range pixels, Index offset) {
    const Range part{std::max<Index>(bytes.begin - run * run_bytes, 0),
                     std::min(bytes.end - run * run_bytes, run_bytes)};
    const auto target = [&](Index x) {
      return gathered + (x + offset) * stride + run * run_bytes + part.begin - bytes.begin;
    };
    const Range inside = walk.inside(pixels, part.begin + moved);
    (moved == 16 ? copy_runs<16>
                 : copy_runs<kLongestGatheredRun>)(walk.at(inside.begin) + part.begin, walk.step(),
                                                   target(inside.begin), stride, inside.size());
    for_each_outside(pixels, inside, [&](Index x) { walk.copy(x, part, target(x)); });
  });
  return table_of(gathered, stride, rows.size(), slice.length, scratch);
}

}  // namespace

FilterLayout choose_filter_layout(const Engine& engine, Index height, Index width, Index channels,
                                  bool rows_are_runs) {
  const Index run_taps = rows_are_runs ? width : 1, runs = height * width / run_taps;
  const Index length = run_taps * channels, bytes = length * engine.element_bytes;
  const bool wasteful = 5 * align_up(length, engine.depth_step) > 6 * length || bytes < 16;
  const bool gathered = runs > 1 && bytes > 0 && bytes <= kLongestGatheredRun && wasteful;
  return {run_taps, gathered, gathered ? Slice{0, 1, 0, runs * length} : Slice{0, runs, 0, length}};
}

RowTable patch_rows(const Product& p, Range rows, const Slice& slice, Index reach,
                    Scratch& scratch) {
  return (p.patches->layout.gathered ? gather_patches : point_at_runs)(p, rows, slice, reach,
                                                                       scratch);
}

}  // namespace fastgemm
