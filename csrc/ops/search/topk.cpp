// Each row collects the results that pass its *bar* in a list of 2k. When that is full, the worse
// half goes and the bar rises. So each result costs constant time, and threads share one list.
#include "ops/search/topk.h"

#include <mutex>

#include "ops/search/keys.h"

namespace fastgemm {
namespace {

template <class T, bool OneWord>
class Best final : public ResultSink {
 public:
  static void run(const TopK& op, const Team& team) {
    Best best(op, team.threads > 1);
    op.product.offer_to(&best);
    op.product.run(team);
    const Team sorters =
        team.sized_for(30 * static_cast<double>(best.rows_) * static_cast<double>(op.k));
    const auto finish = [&](Range rows, Range, Worker& worker) { best.finish(rows, op, worker); };
    for_each_block(sorters, best.rows_, ceil_div(4096, op.k), 1, 1, finish);
  }

  void finish(Range rows, const TopK& op, Worker& worker) const {
    Key* spare = worker.scratch.take<Key>(capacity_);
    for (Index row = rows.begin; row < rows.end; ++row) {
      Key* keys = keys_of(row);
      order_keys(keys, keys + states_[row].size, keys, keys + k_, spare, &worker);
      for (Index i = 0, at = row * k_; i < k_; ++i, ++at)
        std::tie(reinterpret_cast<T*>(op.scores)[at], op.columns[at]) = K::split(keys[i]);
      worker.did(16 * k_);
    }
  }

  void offer(Range rows, Range columns, const Matrix& values, Worker& worker) override {
    const Scratch::Scope scope(worker.scratch);
    T* maxima = worker.scratch.take<T>(rows.size() + kRowBundle);
    find_maxima(values, rows.size(), columns.size(), maxima);
    for (Index i = 0; i < rows.size(); ++i) {
      const Index row = rows.begin + i;
      // Nearly every row ends here, without a lock.
      if ((K::first_word(K::of(maxima[i], columns.begin)) | 1) <
          states_[row].bar.load(std::memory_order_relaxed))
        continue;
      std::unique_lock lock(locks_[row % std::size(locks_)], std::defer_lock);
      if (is_shared_) lock.lock();
      collect(row, reinterpret_cast<const T*>(values.at(i, 0)), columns, maxima[i], worker.scratch);
    }
    worker.did(64 * rows.size() * columns.size());
  }

 private:
  using K = Keys<T, OneWord>;
  using Key = typename K::Key;
  struct State {
    std::atomic<std::uint64_t> bar{0};  // the first word of the k-th best key so far, or less
    Index size = 0;
  };

  Best(const TopK& op, bool is_shared)
      : product_(op.product.product()),
        rows_(product_.batch_size() * product_.m),
        k_(op.k),
        capacity_(std::min(2 * k_, product_.n + 1)),
        keys_(allocate(checked_product(rows_, capacity_ * Index{sizeof(Key)}))),
        states_(rows_),
        is_shared_(is_shared) {}

  Key* keys_of(Index row) const { return reinterpret_cast<Key*>(keys_.get()) + row * capacity_; }

  void find_maxima(const Matrix& values, Index rows, Index columns, T* maxima) const {
    if (sizeof(T) == 4)
      return product_.kernel->elementwise->row_maxima(product_.plan->stage.result, values, rows,
                                                      columns, maxima);
    for (Index i = 0; i < rows; ++i) {
      const auto* row = reinterpret_cast<const T*>(values.at(i, 0));
      T highest = kLowest;
      for (Index j = 0; j < columns; ++j) highest = row[j] > highest ? row[j] : highest;
      maxima[i] = highest;
    }
  }

  void mark_not_below(const T* values, Index count, T floor, std::uint32_t* marks) const {
    if (sizeof(T) == 4)
      return product_.kernel->elementwise->mark_not_below(product_.plan->stage.result, values,
                                                          count, &floor, marks);
    std::fill_n(marks, ceil_div(count, 32), 0);
    for (Index j = 0; j < count; ++j) marks[j / 32] |= (values[j] < floor ? 0U : 1U) << j % 32;
  }

  void collect(Index row, const T* values, Range columns, T maximum, Scratch& scratch) {
    const Scratch::Scope outer(scratch);
    auto* marks = scratch.take<std::uint32_t>(columns.size() / 32 + kRowBundle);
    State& state = states_[row];
    Key* keys = keys_of(row);
    const Index count = columns.size(), k = k_, capacity = capacity_;
    Index size = state.size;
    // Once the list has been halved, its k-th key is the bar. For k = 1 only the maximum can
    // matter.
    Key bar = state.bar.load(std::memory_order_relaxed) != 0 ? keys[k - 1] : Key{};
    mark_not_below(values, count, k == 1 ? maximum : K::split(bar).first, marks);
    for (Index first = 0; first < count; first += 32) {
      std::uint32_t marked =
          marks[first / 32] & UINT32_MAX >> std::max<Index>(first + 32 - count, 0);
      for (; marked != 0; marked &= marked - 1) {
        const Index j = first + __builtin_ctz(marked);
        const Key key = keys[size] = K::of(values[j], columns.begin + j);
        size += bar < key ? 1 : 0;
        if (size < capacity) continue;
        const Scratch::Scope scope(scratch);
        // Ctrl-C is not polled here, because a signal handler must not run under the lock.
        order_keys(keys, keys + size, keys + k - 1, keys + k, scratch.take<Key>(size), nullptr);
        size = k;
        bar = keys[k - 1];
        state.bar.store(K::first_word(bar), std::memory_order_relaxed);
      }
    }
    state.size = size;
  }

  static constexpr T kLowest =
      std::is_integral_v<T> ? std::numeric_limits<T>::min() : -std::numeric_limits<T>::infinity();

  const Product& product_;
  Index rows_, k_, capacity_;
  Buffer keys_;
  std::vector<State> states_;
  bool is_shared_;
  std::mutex locks_[61];
};

template <class T>
void run_for(const TopK& op, const Team& team) {
  if constexpr (sizeof(T) <= 4) {
    if (op.product.product().n < INT32_MAX) return Best<T, true>::run(op, team);
  }
  Best<T, false>::run(op, team);
}

}  // namespace

void TopK::run(const Team& team) {
  if (k == 0) return;
  switch (product.result_type()) {
    case Type::kUint8: return run_for<std::uint8_t>(*this, team);
    case Type::kInt8: return run_for<std::int8_t>(*this, team);
    case Type::kInt16: return run_for<std::int16_t>(*this, team);
    case Type::kInt32: return run_for<std::int32_t>(*this, team);
    case Type::kInt64: return run_for<std::int64_t>(*this, team);
    case Type::kFloat32: return run_for<float>(*this, team);
    case Type::kFloat64: return run_for<double>(*this, team);
  }
}

}  // namespace fastgemm
