// Blocks are sized for L1 and L2, as in Goto's algorithm, and then cut down to feed every thread.
#include "ops/gemm/blocking.h"

#include "runtime/tuning.h"

namespace fastgemm {
namespace {

// Bounds the unfinished sums of a task.
constexpr Index kMaxTaskSums = 256 << 10;

Index round_down(Index x, Index step) { return std::max(x / step, Index{1}) * step; }

// Each item would otherwise spend longer on being set up than on its arithmetic.
bool is_tiny_batch(const Product& p) {
  const Index k = p.depth.elements();
  return p.axis_count > 0 && p.axes[p.axis_count - 1].size >= 16 && p.panels == nullptr &&
         !p.b_is_packed && p.plan->rows < 0 && std::max({p.m, p.n, k}) <= 64 &&
         p.m * p.n * (k + 3) + 2 * (p.m + p.n) * k <= 600;
}

void choose_path(const Product& p, Blocking& blocking) {
  if (p.b_is_packed) {
    blocking.path = p.grouped != nullptr  ? Path::kGrouped
                    : p.halves != nullptr ? (p.m <= kMaxHalfRows ? Path::kHalfGemv : Path::kTiles)
                    : p.panels != nullptr ? Path::kTiles
                                          : Path::kGemvColumnMajor;
    return;
  }
  blocking.few_rows = p.m < p.n;
  const Index element = size_of(p.b_type), depth = p.depth.elements();
  const Index vectors = std::min(p.m, p.n), length = std::max(p.m, p.n);
  const Matrix matrix = gemv_matrix(p, blocking);
  const Index across = std::abs(matrix.row_stride), along = std::abs(matrix.column_stride);
  if (is_tiny_batch(p)) {
    blocking.path = Path::kTinyBatch;
  } else if (matrix.row_stride == element && matrix.column_stride != element) {
    const GemvKernel& gemv = p.engine().gemv;
    const bool costly_to_pack = blocking.few_rows && length * depth * element > 128 << 10;
    if (vectors <= (!costly_to_pack ? 4
                    : depth > 2048  ? gemv.most_deep_vectors
                                    : gemv.most_vectors))
      blocking.path = Path::kGemvRowMajor;
  } else if (suits_column_major_gemv(vectors, depth) &&
             (along <= std::max(across, element) || across == 0)) {
    // Other strided matrices go to tiles, whose packing reads them in the order of their memory.
    blocking.path = Path::kGemvColumnMajor;
  }
}

void block_gemv(const Product& p, Blocking& blocking) {
  const Index vectors = blocking.few_rows ? p.m : p.n, element = size_of(p.b_type);
  blocking.task_rows = blocking.few_rows ? vectors : kMaxTaskSide;
  blocking.task_columns =
      blocking.few_rows ? kMaxTaskColumns / std::min<Index>(vectors, 4) : vectors;
  blocking.in_memory =
      tuning.level_of(std::max(p.m, p.n) * p.depth.length * element) == CacheLevel::kMemory;
  const bool copies = p.quantizes_rows || (blocking.path == Path::kGemvColumnMajor &&
                                           gemv_matrix(p, blocking).column_stride != element);
  // Long runs of the matrix stream best, as long as the vectors stay in cache.
  blocking.block_depth = element > 1               ? 4096
                         : vectors <= 2 && !copies ? kSpanDepth
                         : vectors <= 8            ? 4096
                                                   : 8192;
  blocking.block_rows = !copies && p.depth.length <= blocking.block_depth ? kMaxTaskSide : 64;
}

void block_tiles(const Product& p, Blocking& blocking) {
  const GemmKernel& gemm = p.engine().gemm;
  const Index depth = p.depth.elements(), a_bytes = size_of(p.a_type), b_bytes = size_of(p.b_type);
  const Index room = tuning.l2_room();
  const CacheLevel level = tuning.level_of(depth * p.n * b_bytes);
  blocking.in_memory = level == CacheLevel::kMemory;
  blocking.block_depth = gemm.block_depth;
  blocking.task_rows = blocking.task_columns = kMaxTaskSide;
  // Shallow rows go in tall blocks, which spreads the cost of setting each block up.
  blocking.stage_rows = depth * a_bytes > 256 ? kRowStep : p.n <= 32 ? 4 * kRowStep : 2 * kRowStep;
  const Index cached_rows =
      std::max(3 * room / 8, 3 * tuning.l1_bytes) / std::max<Index>(depth * a_bytes, 1);
  blocking.block_rows =
      std::min(round_down(cached_rows, kRowStep), p.kernel->vector_bytes / 2 * kRowStep);
  // Packing does not pay if b stays in L1 anyway, or if only a few tiles will read it. In the
  // second case they go across it in shallow slices, so that the hardware can prefetch its rows.
  const bool few_tiles = level > CacheLevel::kL2 && p.m <= 3 * gemm.tile_rows;
  blocking.b_in_place = p.b_type == Type::kFloat32 && !p.b_is_packed && p.b.column_stride == 4 &&
                        (level == CacheLevel::kL1 || few_tiles);
  if (blocking.b_in_place && few_tiles) blocking.block_depth = 64;
  if (level == CacheLevel::kL1 && depth <= blocking.block_depth) return;
  if (p.panels != nullptr && p.m <= gemm.tile_rows)
    blocking.block_depth = kSpanDepth;  // each panel is read once
  const Index slice = p.panels != nullptr ? std::min(depth, blocking.block_depth)
                                          : even_piece(depth, blocking.block_depth, 64);
  const auto task_side = [](Index size, Index step) {
    return std::min(round_down(size, step), kMaxTaskSide);
  };
  if (p.panels == nullptr) {
    blocking.task_columns = task_side(room / (slice * b_bytes), kMaxPanelColumns);
    if (slice < depth)
      blocking.task_rows = task_side(kMaxTaskSums / std::min(p.n, blocking.task_columns), kRowStep);
    return;
  }
  if (slice * p.n * b_bytes > room) {
    // The weights pass through the cache once for each block of rows, so make those large.
    const Index row_bytes = slice * std::max<Index>(a_bytes, gemm.packed_row_bytes);
    blocking.task_rows = blocking.block_rows = task_side(room / row_bytes, kRowStep);
  }
  if (slice < depth)
    blocking.task_columns =
        task_side(kMaxTaskSums / std::min(p.m, blocking.task_rows), kMaxPanelColumns);
}

void block_half_gemv(const Product& p, Blocking& blocking) {
  blocking.task_rows = p.m;
  blocking.task_columns = kMaxTaskSide;
  blocking.block_depth = 4096;
}

// Every panel reads all the quantized rows of a block, which should therefore stay in L2. But there
// must be enough of them to repay the decoding.
void block_grouped(const Product& p, Blocking& blocking) {
  const Index row_bytes = p.kernel->grouped->inputs_bytes(*p.grouped, 2) / 2;
  blocking.block_rows = std::clamp(tuning.l2_room() / (row_bytes + 1), kRowStep, 3 * kRowStep);
  blocking.block_depth = p.depth.length;
  blocking.task_rows = kMaxTaskSide;
  blocking.task_columns = 8 * kMaxTaskSide;
}

// Cuts the tasks down until each thread has some.
void share_out(const Product& p, Blocking& blocking) {
  const Index threads = blocking.threads, items = p.batch_size();
  if (items >= 4 * threads) return;
  const GemmKernel& gemm = p.engine().gemm;
  const Index down = ceil_div(p.m, blocking.task_rows),
              across = ceil_div(p.n, blocking.task_columns);
  const Index panel = blocking.path == Path::kTiles ? gemm.panel_columns : kMaxPanelColumns;
  // Tasks that divide the rows each read all of b. Those that divide the columns each read, and
  // perhaps quantize, all of a, and share cache lines of the result.
  const Index rows_weight = p.quantizes_rows ? 4 : size_of(p.plan->stage.result) >= 4 ? 2 : 1;
  const bool by_rows =
      blocking.path == Path::kTiles     ? p.m * rows_weight >= p.n || p.n < threads * panel
      : blocking.path == Path::kGrouped ? p.m >= threads * kRowStep || p.n < threads * panel
                                        : !blocking.few_rows && blocking.path != Path::kHalfGemv;
  const Index others = items * (by_rows ? across : down), extent = by_rows ? p.m : p.n;
  // Spare tasks let fast threads relieve slow ones, but each repeats some packing.
  const Index each = extent >= 1024 * threads && blocking.path != Path::kGemvRowMajor ? 4 : 1;
  Index pieces = std::max(by_rows ? down : across, ceil_div(threads * each, others));
  if (pieces * others % threads != 0) pieces = round_up(pieces, threads);
  if (by_rows)
    blocking.task_rows = round_up(ceil_div(p.m, pieces), gemm.tile_rows);
  else
    blocking.task_columns = round_up(ceil_div(p.n, pieces), panel);
}

}  // namespace

double estimate_cycles(const Product& p) {
  const auto m = static_cast<double>(p.m), n = static_cast<double>(p.n),
             k = static_cast<double>(p.depth.elements());
  if (p.grouped != nullptr) {
    // Decoding costs about as much as one more row, and quantizing as 64 more columns.
    return (m + 1) * (n + 64) * (k + 16) / p.kernel->grouped->macs_per_cycle *
           static_cast<double>(p.batch_size());
  }
  const double moved =
      (m * static_cast<double>(size_of(p.a_type)) + n * static_cast<double>(size_of(p.b_type))) *
          k +
      4 * m * n;
  const double per_item =
      m * n * k / p.engine().gemm.macs_per_cycle + moved / std::min(p.kernel->vector_bytes, 32);
  return (per_item + 16) * static_cast<double>(p.batch_size());
}

Blocking choose_blocking(const Product& p, const Team& team) {
  Blocking blocking;
  choose_path(p, blocking);
  switch (blocking.path) {
    case Path::kGemvRowMajor:
    case Path::kGemvColumnMajor: block_gemv(p, blocking); break;
    case Path::kHalfGemv: block_half_gemv(p, blocking); break;
    case Path::kGrouped: block_grouped(p, blocking); break;
    default: block_tiles(p, blocking);
  }
  if (p.plan->integer_sums && p.depth.elements() > kSpanDepth) {
    // Such a task also keeps all its sums in 64 bits.
    blocking.task_rows = std::min<Index>(blocking.task_rows, 240);
    blocking.task_columns = std::min<Index>(blocking.task_columns, 256);
  }
  // Each channel group takes a little of every pixel, so the next must come while those are in
  // cache.
  if (p.has_channel_groups && p.batch_size() > 1) {
    const Index cached_pixels = tuning.l2_room() / 2 / std::max<Index>(p.a.row_stride, 1);
    blocking.task_rows = std::min(blocking.task_rows, round_down(cached_pixels, kRowStep));
  }
  blocking.task_rows = even_piece(p.m, blocking.task_rows, kRowStep);
  blocking.task_columns = even_piece(p.n, blocking.task_columns, kMaxPanelColumns);
  if (team.threads > 1) blocking.threads = team.sized_for(estimate_cycles(p)).threads;
  if (blocking.threads > 1) share_out(p, blocking);
  return blocking;
}

}  // namespace fastgemm
