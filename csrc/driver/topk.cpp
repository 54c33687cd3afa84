#include "driver/topk.h"

#include <cmath>

#include "driver/rows.h"

namespace fastgemm {
namespace {

template <class T>
class Heaps final : public TopK {
 public:
  Heaps(Index rows, Index k, int threads) : rows_(rows), k_(k), workers_(threads) {}

  void offer(const Task& task, Range rows, Range columns, const Byte* values,
             Index stride) override {
    Kept& kept = workers_[task.worker.index];
    if (kept.sizes.empty()) {
      kept.entries.resize(rows_ * k_);
      kept.sizes.resize(rows_);
    }
    const Scratch::Scope scope(task.scratch);
    const std::int32_t* highest = highest_bits(task, rows.size(), columns.size(), values, stride);
    const Index first = task.product.first_column;
    for (Index i = 0; i < rows.size(); ++i) {
      const Index row = task.product.item * task.product.m + rows.begin + i;
      Entry* heap = &kept.entries[row * k_];
      if (highest != nullptr && kept.sizes[row] == k_ && all_below(highest[i], heap->score))
        continue;
      offer_row(heap, kept.sizes[row], reinterpret_cast<const T*>(values + i * stride),
                {first + columns.begin, first + columns.end});
    }
  }

  void finish(void* scores, std::int64_t* columns) override {
    std::vector<Entry> all;
    for (Index row = 0; row < rows_; ++row) {
      all.clear();
      for (const Kept& kept : workers_) {
        if (kept.sizes.empty()) continue;
        const auto first = kept.entries.begin() + row * k_;
        all.insert(all.end(), first, first + kept.sizes[row]);
      }
      std::sort(all.begin(), all.end(), Better());
      for (Index i = 0; i < k_; ++i) {
        static_cast<T*>(scores)[row * k_ + i] = all[i].score;
        columns[row * k_ + i] = all[i].column;
      }
    }
  }

 private:
  struct Entry {
    T score;
    Index column;
  };

  struct Better {
    bool operator()(const Entry& x, const Entry& y) const {
      if (x.score > y.score || y.score > x.score) return x.score > y.score;
      const bool x_nan = std::isnan(x.score), y_nan = std::isnan(y.score);
      return x_nan != y_nan ? y_nan : x.column < y.column;
    }
  };

  // One thread's heaps, each with its worst entry in front.
  struct Kept {
    std::vector<Entry> entries;
    std::vector<Index> sizes;
  };

  // A bound on each row's values as int32, where wide vectors find it faster than may_beat; or
  // null.
  static const std::int32_t* highest_bits(const Task& task, Index rows, Index columns,
                                          const Byte* values, Index stride) {
    const Kernel& kernel = *task.product.kernel;
    if (sizeof(T) != 4 || kernel.vector_bytes == 16 || rows < kRowBundle) return nullptr;
    const RowScales found = take_row_scales(rows, task.scratch);
    std::fill_n(found.highest, rows, INT32_MIN);
    kernel.elementwise->measure_rows(table_of(values, stride, rows, columns, task.scratch), rows,
                                     found);
    return found.highest;
  }

  // What beats or ties a positive float32 has bits at least as high.
  static bool all_below(std::int32_t highest, T bar) {
    std::int32_t bits = 0;
    if constexpr (sizeof(T) == 4) std::memcpy(&bits, &bar, sizeof bits);
    return (std::is_integral_v<T> || bar > 0) && highest < bits;
  }

  // Nearly every piece holds nothing of interest, and this vectorizes.
  static bool may_beat(const Entry& worst, const T* values, Range columns) {
    std::conditional_t<std::is_integral_v<T>, T, int> any = 0;
    const T bar = worst.score;
    if (columns.begin > worst.column) {
      for (Index j = 0; j < columns.size(); ++j) any |= values[j] <= bar ? 0 : ~0;
    } else {
      for (Index j = 0; j < columns.size(); ++j) any |= values[j] < bar ? 0 : ~0;
    }
    return any != 0;
  }

  void offer_row(Entry* heap, Index& size, const T* values, Range columns) const {
    for_each_piece(columns, 32, [&](Range piece) {
      const T* first = values + (piece.begin - columns.begin);
      if (size == k_ && !may_beat(*heap, first, piece)) return;
      for (Index j = 0; j < piece.size(); ++j) {
        const Entry entry{first[j], piece.begin + j};
        if (size == k_) {
          if (entry.score < heap->score || !Better()(entry, *heap)) continue;
          std::pop_heap(heap, heap + size--, Better());
        }
        heap[size++] = entry;
        std::push_heap(heap, heap + size, Better());
      }
    });
  }

  Index rows_, k_;
  std::vector<Kept> workers_;
};

}  // namespace

std::unique_ptr<TopK> TopK::make(Type type, Index rows, Index k, int threads) {
  switch (type) {
    case Type::kUint8: return std::make_unique<Heaps<std::uint8_t>>(rows, k, threads);
    case Type::kInt8: return std::make_unique<Heaps<std::int8_t>>(rows, k, threads);
    case Type::kInt16: return std::make_unique<Heaps<std::int16_t>>(rows, k, threads);
    case Type::kInt32: return std::make_unique<Heaps<std::int32_t>>(rows, k, threads);
    case Type::kInt64: return std::make_unique<Heaps<std::int64_t>>(rows, k, threads);
    case Type::kFloat32: return std::make_unique<Heaps<float>>(rows, k, threads);
    case Type::kFloat64: break;
  }
  return std::make_unique<Heaps<double>>(rows, k, threads);
}

}  // namespace fastgemm
