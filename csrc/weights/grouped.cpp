// Moves codes between a file's bit planes and a panel's lines, a quad at a time in a 32-bit word.
#include "weights/grouped.h"

namespace fastgemm {
namespace {

using Quad = std::uint32_t;
constexpr Quad kEachByte = 0x01010101;

constexpr Quad low_bits(Index count) { return ((1U << count) - 1) * kEachByte; }

// Calls action(quad, done, piece) on every piece of a block's codes.
template <int Bits, int Q = 0, int Done = 0, class Action>
FASTGEMM_INLINE void for_each_code_piece(Action action) {
  if constexpr (Q < kBlockQuads) {
    constexpr CodePiece kPiece = piece_of(Bits, Q, Done);
    constexpr bool kEnds = Done + kPiece.bits == Bits;
    action(Q, Done, kPiece);
    for_each_code_piece<Bits, kEnds ? Q + 1 : Q, kEnds ? 0 : Done + kPiece.bits>(action);
  }
}

template <class Action>
void for_each_code_piece(int bits, Action action) {
  switch (bits) {
    case 2: return for_each_code_piece<2>(action);
    case 4: return for_each_code_piece<4>(action);
    case 5: return for_each_code_piece<5>(action);
    case 6: return for_each_code_piece<6>(action);
    default: return for_each_code_piece<8>(action);
  }
}

// Reads the quads of a file's block.
class PlaneReader {
 public:
  explicit PlaneReader(const CodeSource& source) : source_(source) {
    for (const BitPlane& plane : source.planes) {
      const Index fields = 8 / plane.bits;
      for (Index k = 0; k < source.block_depth; k += 4) {
        // Runs of one byte hold whole quads side by side, and are read as one 32-bit word.
        places_.push_back(
            plane.run == 1
                ? Place{plane.offset, static_cast<int>(k)}
                : Place{plane.offset + k / (plane.run * fields) * plane.run + k % plane.run,
                        static_cast<int>(k / plane.run % fields * plane.bits)});
      }
    }
  }

  void read(const Byte* block, Index first_quad, Quad (&quads)[kBlockQuads]) const {
    const Place* places = places_.data() + first_quad;
    int done = 0;
    for (const BitPlane& plane : source_.planes) {
      const Quad mask = low_bits(plane.bits);
      const auto add = [&](int q, auto word) {
        auto sum = word;
        std::memcpy(&word, block + places[q].byte, sizeof word);
        std::memcpy(&sum, quads + q, sizeof sum);
        word >>= places[q].shift;
        if (plane.run == 1) word = (word & 15) * 0x00204081;  // bit i goes to byte i
        sum |= (word & mask) << done;
        std::memcpy(quads + q, &sum, sizeof sum);
      };
      // In a long run, four quads lie side by side and share their shift.
      using FourQuads = Quad __attribute__((vector_size(16)));
      if (plane.run >= 16) {
        for (int q = 0; q < kBlockQuads; q += 4) add(q, FourQuads{});
      } else {
        for (int q = 0; q < kBlockQuads; ++q) add(q, Quad{});
      }
      places += source_.block_depth / 4;
      done += static_cast<int>(plane.bits);
    }
  }

 private:
  struct Place {
    Index byte;
    int shift;
  };

  const CodeSource& source_;
  std::vector<Place> places_;  // [plane][quad]
};

void write_lines(int bits, const Quad (&quads)[kBlockQuads], Byte* target, Index line_bytes) {
  Quad lines[kBlockQuads] = {};
  for_each_code_piece(bits, [&](int quad, int done, CodePiece piece) {
    lines[piece.line] |= (quads[quad] >> done & low_bits(piece.bits)) << piece.first_bit;
  });
  for (int i = 0; i < bits; ++i) std::memcpy(target + i * line_bytes, lines + i, 4);
}

}  // namespace

GroupedWeights::GroupedWeights(const Kernel& kernel, const Coding& coding, const CodeSource& codes,
                               const FieldSource (&fields)[kFields], Index depth, Index columns,
                               const Team& team)
    : Weights(kernel, Type::kFloat32, {0, 1, 0, depth}, columns) {
  const Index count = ceil_div(columns, width()), line_bytes = 4 * width();
  const Index block_bytes = coding.bits * line_bytes;
  panels_.coding = coding;
  panels_.blocks = ceil_div(depth, kBlockDepth);
  panels_.panel_stride = checked_product(panels_.blocks, block_bytes);
  bytes_ = checked_product(count, panels_.panel_stride);
  Index starts[kFields] = {};
  for (int f = 0; f < kFields; ++f) {
    const Index group = fields[f].group_depth;
    if (fields[f].values.data == nullptr) continue;
    groups_[f] = ceil_div(depth, group);
    const Index stride =
        ceil_div(panels_.blocks * kBlockDepth, group) * width() * size_of(fields[f].number);
    panels_.fields[f] = {nullptr, stride, fields[f].number, group / coding.step};
    starts[f] = bytes_;
    bytes_ += align_up(checked_product(count, stride), kMaxVectorBytes);
  }
  data_ = allocate(bytes_ + kMaxVectorBytes);
  panels_.codes = data_.get();
  for (int f = 0; f < kFields; ++f) {
    if (fields[f].values.data != nullptr) panels_.fields[f].data = data_.get() + starts[f];
  }

  const PlaneReader reader(codes);
  const Team packers = team.sized_for(static_cast<double>(bytes_));
  for_each_block(packers, 1, 1, columns, width(), [&](Range, Range some, Worker& worker) {
    const Index panel = some.begin / width();
    Byte* lines = data_.get() + panel * panels_.panel_stride;
    if (some.size() < width()) std::memset(lines, 0, panels_.panel_stride);
    for (Index k = 0; k < depth; k += kBlockDepth, lines += block_bytes) {
      const Index block = k / codes.block_depth * codes.block_bytes,
                  quad = k % codes.block_depth / 4;
      for (Index j = 0; j < some.size(); ++j) {
        Quad quads[kBlockQuads] = {};
        reader.read(codes.rows.at(some.begin + j, block), quad, quads);
        write_lines(coding.bits, quads, lines + 4 * j, line_bytes);
      }
      worker.did(16 * kBlockDepth * width());
    }
    for (int f = 0; f < kFields; ++f) {
      const GroupField& field = panels_.fields[f];
      if (field.data == nullptr) continue;
      const Index size = size_of(field.number);
      Byte* target = data_.get() + starts[f] + panel * field.panel_stride;
      std::memset(target, 0, field.panel_stride);
      kernel.elementwise->copy(size, some.size(), groups_[f], fields[f].values.from(some.begin, 0),
                               {target, size, size * width()});
    }
  });
}

void GroupedWeights::unpack_column(Index column, Byte* codes,
                                   Byte* const (&fields)[kFields]) const {
  const Index panel = column / width(), lane = column % width(), line_bytes = 4 * width();
  const int bits = panels_.coding.bits;
  const Byte* lines = panels_.codes + panel * panels_.panel_stride + 4 * lane;
  for (Index block = 0; block < panels_.blocks; ++block, lines += bits * line_bytes) {
    Quad quads[kBlockQuads] = {};
    for_each_code_piece(bits, [&](int quad, int done, CodePiece piece) {
      Quad line = 0;
      std::memcpy(&line, lines + piece.line * line_bytes, 4);
      quads[quad] |= (line >> piece.first_bit & low_bits(piece.bits)) << done;
    });
    std::memcpy(codes + block * kBlockDepth, quads, kBlockDepth);
  }
  for (int f = 0; f < kFields; ++f) {
    const GroupField& field = panels_.fields[f];
    if (field.data == nullptr) continue;
    const Index size = size_of(field.number);
    Byte* source = const_cast<Byte*>(field.data) + panel * field.panel_stride + lane * size;
    kernel.elementwise->copy(size, 1, groups_[f], {source, 0, size * width()},
                             {fields[f], 0, size});
  }
}

}  // namespace fastgemm
