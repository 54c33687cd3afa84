#include "driver/blocking.h"

#include "driver/packed.h"
#include "runtime/cpu.h"

namespace fastgemm {
namespace {

// Half of L2, which is what one packed block may fill. Set once, at import.
Index block_bytes = 256 << 10;

// Zen 4 reads long runs from L3 a quarter faster if it is left to prefetch them by itself.
const bool prefetches_runs = !is_zen4();

// Bounds the unfinished sums of a task.
constexpr Index kMaxTaskSums = 256 << 10;

Index round_down(Index x, Index step) { return std::max(x / step, Index{1}) * step; }

// Chooses a skinny path if one suits.
void choose_path(const Product& p, Blocking& blocking) {
  if (p.packed != nullptr) {
    if (!p.packed->has_panels()) blocking.path = Path::kDots;
    return;
  }
  const Index element = p.element_bytes(), depth = p.depth.elements();
  blocking.few_rows = p.m < p.n;
  const Index few = std::min(p.m, p.n), many = std::max(p.m, p.n);
  const Matrix large = blocking.few_rows ? p.b.transposed() : p.a;
  if (large.row_stride == element && large.column_stride != element) {
    const bool streams = blocking.few_rows && many * depth * element > 128 << 10;
    const Index rows = depth > 2048 ? p.engine().deep_sweep_rows : p.engine().sweep_rows;
    if (few <= (streams ? rows : kMaxSkinny)) blocking.path = Path::kSweep;
  } else if (suits_dots(few, depth)) {
    blocking.path = Path::kDots;
  }
}

void block_skinny(const Product& p, Blocking& blocking) {
  const Index few = blocking.few_rows ? p.m : p.n;
  blocking.task_rows = blocking.few_rows ? few : kMaxTaskSide;
  blocking.task_columns = blocking.few_rows ? kMaxSkinnyColumns / std::min<Index>(few, 4) : few;
  // Rows that must be copied go in blocks that stay in cache.
  const Matrix many = blocking.few_rows ? p.b.transposed() : p.a;
  blocking.in_place = !p.quantizes_rows && many.column_stride == p.element_bytes();
  blocking.block_depth = few <= 8 || p.is_real() ? 4096 : 8192;
  // Whole rows stream best, if the few vectors stay in cache.
  if ((blocking.in_place || blocking.path == Path::kSweep) && few <= 2 && !p.is_real())
    blocking.block_depth = kSpanDepth;
  blocking.home = home_of(std::max(p.m, p.n) * p.depth.length * p.element_bytes());
  if (blocking.home == Home::kL3 && !prefetches_runs) blocking.home = Home::kL2;
  blocking.block_rows =
      blocking.in_place && p.depth.length <= blocking.block_depth ? kMaxTaskSide : 64;
}

void block_tiles(const Product& p, Blocking& blocking) {
  const Engine& engine = p.engine();
  const Index element = p.element_bytes(), depth = p.depth.elements();
  const bool row_major = p.packed == nullptr && p.b.column_stride == element;
  const Index b_bytes = depth * p.n * element;
  blocking.block_depth = engine.block_depth;
  blocking.packs_b = p.packed == nullptr;
  blocking.task_rows = blocking.task_columns = kMaxTaskSide;
  // Shallow rows go in tall blocks, which spreads the cost of setting each block up.
  blocking.stage_rows = depth * element > 256 ? kRowStep : p.n <= 32 ? 4 * kRowStep : 2 * kRowStep;
  const Index cached_rows =
      std::max<Index>(3 * block_bytes / 8, 96 << 10) / std::max<Index>(depth * element, 1);
  // The wider the kernel, the sooner it is through a block.
  blocking.block_rows =
      std::min(round_down(cached_rows, kRowStep), p.kernel->vector_bytes / 2 * kRowStep);
  blocking.far_results = !fits_l2(p.m * p.n * size_of(p.plan->result));
  blocking.prefetches_b = prefetches_runs || p.packed == nullptr || p.m > engine.tile_rows + 1;
  blocking.fuses = depth > 0 && p.m >= 4 * engine.tile_rows;
  // It stays in L1, which is larger on CPUs with the widest vectors.
  const Index small_bytes = p.kernel->vector_bytes == 64 ? 40 << 10 : 16 << 10;
  if (b_bytes <= small_bytes && depth <= blocking.block_depth) {
    blocking.packs_b &= !(row_major && p.is_real());
    return;
  }
  Index packed_bytes = block_bytes;
  if (p.packed != nullptr && p.m <= engine.tile_rows) {
    blocking.block_depth = kSpanDepth;  // no panel is read twice
  } else if (row_major && p.m <= 48 && b_bytes > block_bytes) {
    // Reading b takes most of the time, so go across it in slabs.
    blocking.packs_b = !p.is_real() || p.m > 3 * engine.tile_rows;
    blocking.block_depth = !p.is_real() ? 192 : blocking.packs_b ? 64 : 32;
    packed_bytes = 128 << 10;
  }
  const Index slice = p.packed != nullptr ? std::min(depth, blocking.block_depth)
                                          : even_piece(depth, blocking.block_depth, 64);
  if (p.packed == nullptr) {
    blocking.task_columns =
        std::min(round_down(packed_bytes / (slice * element), kMaxPanelColumns), kMaxTaskSide);
  } else if (slice * p.n * element > block_bytes) {
    // The weights pass through the cache once for each block of rows, so make those large.
    const Index row_bytes = slice * std::max<Index>(element, engine.packed_row_bytes);
    blocking.block_rows = round_down(block_bytes / row_bytes, kRowStep);
    blocking.task_rows = blocking.block_rows;
  }
  if (slice < depth) {
    const Index rows = std::min(p.m, blocking.task_rows),
                columns = std::min(p.n, blocking.task_columns);
    if (p.packed == nullptr)
      blocking.task_rows = round_down(kMaxTaskSums / columns, kRowStep);
    else
      blocking.task_columns = round_down(kMaxTaskSums / rows, kMaxPanelColumns);
    blocking.task_rows = std::min(blocking.task_rows, kMaxTaskSide);
    blocking.task_columns = std::min(blocking.task_columns, kMaxTaskSide);
  }
}

// Cuts the tasks down until each thread has some.
void share_out(const Product& p, Blocking& blocking) {
  const Index threads = blocking.threads, items = p.batch_size();
  if (items >= 4 * threads) return;
  const Index down = ceil_div(p.m, blocking.task_rows),
              across = ceil_div(p.n, blocking.task_columns);
  const Index panel = blocking.path == Path::kTiles ? p.engine().panel_columns : kMaxPanelColumns;
  // Tasks that divide the rows each read all of b. Those that divide the columns each read, and
  // perhaps quantize, all of a, and share cache lines of the result.
  const Index rows_weight = p.quantizes_rows ? 4 : size_of(p.plan->result) >= 4 ? 2 : 1;
  const bool by_rows = blocking.path == Path::kTiles
                           ? p.m * rows_weight >= p.n || p.n < threads * panel
                           : !blocking.few_rows;
  const Index others = items * (by_rows ? across : down), extent = by_rows ? p.m : p.n;
  // Spare tasks let fast threads relieve slow ones, but each repeats some packing.
  const Index each = extent >= 1024 * threads && blocking.path != Path::kSweep ? 4 : 1;
  Index pieces = std::max(by_rows ? down : across, ceil_div(threads * each, others));
  if (pieces * others % threads != 0) pieces = round_up(pieces, threads);
  if (by_rows)
    blocking.task_rows = round_up(ceil_div(p.m, pieces), p.engine().tile_rows);
  else
    blocking.task_columns = round_up(ceil_div(p.n, pieces), panel);
}

}  // namespace

double estimate_cycles(const Product& p) {
  const auto m = static_cast<double>(p.m), n = static_cast<double>(p.n),
             k = static_cast<double>(p.depth.elements());
  const double moved = (m + n) * k * static_cast<double>(p.element_bytes()) + 4 * m * n;
  return (m * n * k / p.engine().macs_per_cycle + moved / std::min(p.kernel->vector_bytes, 32)) *
         static_cast<double>(p.batch_size());
}

Index spare_columns(const Product& p) {
  constexpr Index kLanes = 16;
  const Index spare = p.n % kLanes;
  const bool suits = p.is_real() && p.kernel->vector_bytes == 4 * kLanes && p.packed == nullptr &&
                     p.a.column_stride == 4 && p.n > kLanes && p.n < 256 &&
                     p.m * p.depth.length >= 2048 && p.m > kLanes;
  return suits && suits_dots(spare, p.depth.length) ? spare : 0;
}

int useful_threads(double cycles, int threads) {
  return static_cast<int>(std::clamp<double>(cycles / kCyclesPerThread, 1, threads));
}

Blocking choose_blocking(const Product& p, int threads) {
  Blocking blocking;
  choose_path(p, blocking);
  if (blocking.path == Path::kTiles)
    block_tiles(p, blocking);
  else
    block_skinny(p, blocking);
  if (!p.is_real() && p.depth.elements() > kSpanDepth) {
    blocking.task_rows = std::min<Index>(blocking.task_rows, 240);
    blocking.task_columns = std::min<Index>(blocking.task_columns, 256);
  }
  // Each group takes a little of every pixel, so the next must come while those are in cache.
  if (p.grouped && p.batch_size() > 1)
    blocking.task_rows =
        std::min(blocking.task_rows,
                 round_down(block_bytes / 2 / std::max<Index>(p.a.row_stride, 1), kRowStep));
  blocking.task_rows = even_piece(p.m, blocking.task_rows, kRowStep);
  blocking.task_columns = even_piece(p.n, blocking.task_columns, kMaxPanelColumns);
  if (threads > 1) blocking.threads = useful_threads(estimate_cycles(p), threads);
  if (blocking.threads > 1) share_out(p, blocking);
  return blocking;
}

Home home_of(Index bytes) {
  return bytes > 12 << 20 ? Home::kMemory : bytes > 5 * block_bytes / 2 ? Home::kL3 : Home::kL2;
}

bool fits_l2(Index bytes) { return bytes <= block_bytes; }

void set_l2_bytes(Index bytes) { block_bytes = std::clamp<Index>(bytes / 2, 128 << 10, 1 << 20); }

}  // namespace fastgemm
