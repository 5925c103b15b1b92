// Kernels with planted faults, which the host model must find. model.py runs them by name.

#include <exception>
#include <string>
#include <string_view>

#include "cuda/base/launch.h"

namespace evox_ops::cuda {
namespace {

struct Faulty {
  static constexpr int kThreads = 2 * kWarpSize;
  struct Shared {
    int words[kThreads];
  };

  std::string_view fault;
  int* words;

  void operator()(Block block, Shared& shared) const {
    const bool is_odd = block.thread % 2 == 1;
    if (fault == "early_return" && block.warp() == 1) {
      return;
    }
    shared.words[block.thread] = block.thread;
    if (fault == "other_barrier" && is_odd) {  // NOLINT(bugprone-branch-clone)
      block.sync();
    } else if (fault == "shuffle_for_barrier") {
      block.shuffle(0, 0);
    } else {
      block.sync();
    }
    int word = shared.words[block.thread ^ 1];
    if (fault != "missed_shuffle" || block.thread != 5) {
      word = block.shuffle(word, block.lane() ^ 1);
    }
    if (fault != "missed_ballot" || is_odd) {
      word += static_cast<int>(block.ballot(false));
    }
    words[(fault == "blocks_overlap" ? 0 : block.index * kThreads) + block.thread] = word;
  }
};

}  // namespace

// Returns the error, or an empty string.
extern "C" [[gnu::visibility("default")]] const char* evox_host_run_fault(const char* fault) {
  static std::string error;
  error.clear();
  try {
    const Scratch<int> words(int64_t{2} * Faulty::kThreads);
    launch_blocks(2, Faulty{fault, words.data()});
    launch(Faulty::kThreads, [=, data = words.data()](int64_t index) {
      ++data[std::string_view(fault) == "threads_overlap" ? 0 : index];
    });
  } catch (const std::exception& exception) {
    error = exception.what();
  }
  return error.c_str();
}

}  // namespace evox_ops::cuda
