// A plugin for QEMU 7.2 that counts how often each block of aarch64 code runs between two calls of
// getppid(). Each such span appends "count address word ..." lines and then "end" to $BLOCK_LOG.
#include <cstdint>
#include <cstdlib>
#include <deque>
#include <fstream>
#include <vector>

// Debian ships no qemu-plugin.h.
extern "C" {
std::size_t qemu_plugin_tb_n_insns(const void* block);
std::uint64_t qemu_plugin_tb_vaddr(const void* block);
void* qemu_plugin_tb_get_insn(const void* block, std::size_t index);
const std::uint32_t* qemu_plugin_insn_data(const void* instruction);
void qemu_plugin_register_vcpu_tb_exec_inline(void* block, int add, void* counter,
                                              std::uint64_t amount);
void qemu_plugin_register_vcpu_tb_trans_cb(std::uint64_t id, void (*)(std::uint64_t, void*));
void qemu_plugin_register_vcpu_syscall_cb(std::uint64_t id,
                                          void (*)(std::uint64_t, unsigned, std::int64_t));
int qemu_plugin_version = 1;
}

namespace {

struct Block {
  std::uint64_t count = 0, address = 0;
  std::vector<std::uint32_t> words;
};

std::deque<Block> blocks;  // never moves a counter
bool in_span = false;

void on_translate(std::uint64_t /*id*/, void* translated) {
  Block& block = blocks.emplace_back();
  block.address = qemu_plugin_tb_vaddr(translated);
  for (std::size_t i = 0; i < qemu_plugin_tb_n_insns(translated); ++i) {
    block.words.push_back(*qemu_plugin_insn_data(qemu_plugin_tb_get_insn(translated, i)));
  }
  qemu_plugin_register_vcpu_tb_exec_inline(translated, 0, &block.count, 1);
}

void on_system_call(std::uint64_t /*id*/, unsigned /*cpu*/, std::int64_t number) {
  constexpr std::int64_t kGetppid = 173;
  if (number != kGetppid) return;
  in_span = !in_span;
  if (in_span) {
    for (Block& block : blocks) block.count = 0;
    return;
  }
  std::ofstream log(std::getenv("BLOCK_LOG"), std::ios::app);
  for (const Block& block : blocks) {
    if (block.count == 0) continue;
    log << block.count << ' ' << block.address;
    for (const std::uint32_t word : block.words) log << ' ' << word;
    log << '\n';
  }
  log << "end\n";
}

}  // namespace

extern "C" int qemu_plugin_install(std::uint64_t id, const void* /*info*/, int /*argc*/,
                                   char** /*argv*/) {
  qemu_plugin_register_vcpu_tb_trans_cb(id, on_translate);
  qemu_plugin_register_vcpu_syscall_cb(id, on_system_call);
  return 0;
}
