// This file is compiled without sanitizers, so that they see the kernels' accesses alone.
//
// ThreadSanitizer takes each fiber for a thread, and learns of no order among them but that of
// barriers and launches. Even and odd blocks have separate fibers, which shows races between them.

#include "fibers.h"

#include <sys/mman.h>
#include <ucontext.h>

#include <algorithm>
#include <memory>
#include <mutex>
#include <numeric>
#include <random>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

// Null unless ThreadSanitizer is loaded.
// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming)
extern "C" {
[[gnu::weak]] void* __tsan_get_current_fiber();
[[gnu::weak]] void* __tsan_create_fiber(unsigned flags);
[[gnu::weak]] void __tsan_switch_to_fiber(void* fiber, unsigned flags);
[[gnu::weak]] void __tsan_acquire(void* address);
[[gnu::weak]] void __tsan_release(void* address);
}
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)

namespace evox_ops::cuda::host {
namespace {

constexpr size_t kStackBytes = size_t{256} * 1024;
constexpr unsigned kSwitchWithoutOrder = 1;
// Stands for whatever fresh shared memory may hold.
constexpr uint64_t kGarbage = 0x7b7b7b7b7b7b7b7b;

const bool kChecksRaces = __tsan_create_fiber != nullptr;

// What a thread did before `release` comes before what another does after a later `acquire`.
struct Clock {
  void release() {
    if (kChecksRaces) {
      __tsan_release(this);
    }
  }
  void acquire() {
    if (kChecksRaces) {
      __tsan_acquire(this);
    }
  }
};

// swapcontext would make a system call at every switch.
struct Context {
  void* registers[5]{};
  void* sanitizer_fiber = nullptr;
  // Until it first runs.
  ucontext_t* start = nullptr;
};

[[gnu::noinline]] void jump(Context& to) {
  if (kChecksRaces) {
    __tsan_switch_to_fiber(to.sanitizer_fiber, kSwitchWithoutOrder);
  }
  if (to.start != nullptr) {
    setcontext(std::exchange(to.start, nullptr));
  }
  __builtin_longjmp(to.registers, 1);
}

[[gnu::noinline]] void switch_context(Context& from, Context& to) {
  if (__builtin_setjmp(from.registers) == 0) {
    jump(to);
  }
}

enum class Wait : uint8_t { kNone, kBarrier, kShuffle, kBallot, kEnd };

struct Fiber {
  Context context;
  ucontext_t start{};
  Block block{};
  Wait wait = Wait::kNone;
  Site site;
  // The operands of a shuffle or a ballot.
  const void* value = nullptr;
  void* result = nullptr;
  size_t bytes = 0;
  int source_lane = 0;
  uint32_t votes = 0;

  bool waits_with(const Fiber& other) const {
    return wait == other.wait &&
           (wait == Wait::kEnd || (site.line == other.site.line && site.file == other.site.file));
  }

  std::string describe() const {
    const std::string name = "thread " + std::to_string(block.thread);
    if (wait == Wait::kEnd) {
      return name + " has returned";
    }
    const char* kind = wait == Wait::kBarrier   ? "barrier"
                       : wait == Wait::kShuffle ? "shuffle"
                                                : "ballot";
    return name + " waits at the " + kind + " of " + site.file + ":" + std::to_string(site.line);
  }
};

// The fibers of every other block. The end of a block counts as a barrier, since the next one takes
// over its shared memory.
struct Crew {
  std::vector<std::unique_ptr<Fiber>> fibers;
  std::vector<uint64_t> shared;
  // A thread may reach a barrier before another has left the last, so they take turns.
  Clock clocks[2];
  unsigned barriers_passed = 0;

  Clock& next_barrier() {
    return clocks[barriers_passed % 2];
  }
  Clock& last_barrier() {
    return clocks[(barriers_passed + 1) % 2];
  }
};

// NOLINTNEXTLINE(bugprone-random-generator-seed): a failure should repeat.
struct Device {
  std::mutex mutex;
  std::minstd_rand generator;
  Context scheduler;
  Crew crews[2];
  Clock launch;
  Clock* farewell = nullptr;  // Set while the fibers of a hung block are given up.
  const std::function<void(Block, void*)>* kernel = nullptr;
  Crew* crew = nullptr;
  Fiber* running = nullptr;
  const char* failed_assertion = nullptr;
  std::string ignored_file;
  int ignored_line = 0;
};

// NOLINTNEXTLINE(bugprone-throwing-static-initialization): it allocates nothing.
Device device;

void wait_for(Wait wait, Site site) {
  Fiber& fiber = *device.running;
  fiber.wait = wait;
  fiber.site = site;
  switch_context(fiber.context, device.scheduler);
  if (device.farewell != nullptr) {
    device.farewell->release();
    jump(device.scheduler);
  }
}

[[noreturn]] void serve_blocks() {
  for (;;) {
    device.launch.acquire();
    device.crew->last_barrier().acquire();
    (*device.kernel)(device.running->block, device.crew->shared.data());
    device.crew->next_barrier().release();
    wait_for(Wait::kEnd, Site());
  }
}

std::unique_ptr<Fiber> make_fiber() {
  auto fiber = std::make_unique<Fiber>();
  getcontext(&fiber->start);
  fiber->start.uc_stack.ss_size = kStackBytes;
  fiber->start.uc_stack.ss_sp = mmap(nullptr, kStackBytes, PROT_READ | PROT_WRITE,
                                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  makecontext(&fiber->start, serve_blocks, 0);
  fiber->context.start = &fiber->start;
  fiber->context.sanitizer_fiber = kChecksRaces ? __tsan_create_fiber(0) : nullptr;
  return fiber;
}

using Fibers = std::span<const std::unique_ptr<Fiber>>;

// Names two of these fibers that do not wait at the same place.
std::string find_divergence(Fibers fibers) {
  for (const auto& fiber : fibers) {
    if (!fiber->waits_with(*fibers[0])) {
      return fibers[0]->describe() + ", but " + fiber->describe();
    }
  }
  return {};
}

// The copy is volatile to keep it from memcpy, which the sanitizers watch.
void exchange(Fibers warp) {
  uint32_t votes = 0;
  for (const auto& fiber : warp) {
    votes |= fiber->votes << fiber->block.lane();
  }
  for (const auto& fiber : warp) {
    fiber->votes = votes;
    if (fiber->wait == Wait::kShuffle) {
      const auto* source = static_cast<const volatile char*>(warp[fiber->source_lane]->value);
      for (size_t i = 0; i < fiber->bytes; ++i) {
        static_cast<char*>(fiber->result)[i] = source[i];
      }
    }
  }
}

class BlockRun {
 public:
  explicit BlockRun(Fibers fibers) : fibers_(fibers) {}

  // Returns what went wrong, if anything.
  std::string run() {
    do {
      wake(fibers_);
      while (ready_count_ > 0) {
        if (std::string error = step(); !error.empty()) {
          return error;
        }
      }
      if (std::string error = find_divergence(fibers_); !error.empty()) {
        return error;
      }
      ++device.crew->barriers_passed;
    } while (fibers_[0]->wait != Wait::kEnd);
    return {};
  }

 private:
  void wake(Fibers fibers) {
    for (const auto& fiber : fibers) {
      waiting_lanes_[fiber->block.warp()] = 0;
      ready_[ready_count_++] = fiber.get();
    }
  }

  std::string step() {
    Fiber*& pick = ready_[device.generator() % ready_count_];
    device.running = std::exchange(pick, ready_[--ready_count_]);
    switch_context(device.scheduler, device.running->context);
    const size_t number = device.running->block.warp();
    if (++waiting_lanes_[number] < kWarpSize) {
      return {};
    }
    const Fibers warp = fibers_.subspan(number * kWarpSize, kWarpSize);
    std::string error = find_divergence(warp);
    if (error.empty() && (warp[0]->wait == Wait::kShuffle || warp[0]->wait == Wait::kBallot)) {
      exchange(warp);
      wake(warp);
    }
    return error;
  }

  Fibers fibers_;
  Fiber* ready_[kMaxBlockSize]{};
  size_t ready_count_ = 0;
  int waiting_lanes_[kMaxBlockSize / kWarpSize]{};
};

// They are stuck inside the kernel. What they have done must not race with what follows.
void abandon(Crew& crew) {
  static Clock farewell;
  device.farewell = &farewell;
  for (const auto& fiber : crew.fibers) {
    if (fiber->context.start == nullptr) {
      switch_context(device.scheduler, fiber->context);
    }
  }
  std::exchange(device.farewell, nullptr)->acquire();
  crew.fibers.clear();
}

std::string run_block(Crew& crew, int64_t index, int threads) {
  device.crew = &crew;
  for (volatile uint64_t& word : crew.shared) {
    word = kGarbage;
  }
  for (int thread = 0; thread < threads; ++thread) {
    crew.fibers[thread]->block = {index, thread, threads};
  }
  std::string error = BlockRun(Fibers(crew.fibers).first(threads)).run();
  if (!error.empty()) {
    abandon(crew);
    return "block " + std::to_string(index) + " would hang: " + error;
  }
  return {};
}

}  // namespace

std::string run_on_fibers(Grid grid, const std::function<void(Block, void*)>& kernel) {
  if (grid.threads <= 0 || grid.threads > kMaxBlockSize || grid.threads % kWarpSize != 0) {
    return "a block has " + std::to_string(grid.threads) + " threads, expected whole warps";
  }
  const std::scoped_lock lock(device.mutex);
  const std::span<Crew> crews(device.crews, std::min<int64_t>(grid.blocks, 2));
  for (Crew& crew : crews) {
    // Of the exact size, so that AddressSanitizer guards its end.
    crew.shared = std::vector<uint64_t>(ceil_div(static_cast<int64_t>(grid.shared_bytes), 8));
    while (std::ssize(crew.fibers) < grid.threads) {
      crew.fibers.push_back(make_fiber());
    }
  }
  std::vector<int64_t> order(grid.blocks);
  std::iota(order.begin(), order.end(), 0);
  std::shuffle(order.begin(), order.end(), device.generator);
  device.kernel = &kernel;
  device.scheduler.sanitizer_fiber = kChecksRaces ? __tsan_get_current_fiber() : nullptr;
  device.launch.release();
  std::string error;
  for (auto index = order.begin(); index != order.end() && error.empty(); ++index) {
    error = run_block(crews[*index % 2], *index, grid.threads);
  }
  for (Crew& crew : crews) {
    crew.clocks[0].acquire();
    crew.clocks[1].acquire();
  }
  const char* assertion = std::exchange(device.failed_assertion, nullptr);
  return assertion != nullptr ? assertion : error;
}

void ignore_barrier(const std::string& file, int line) {
  device.ignored_file = file;
  device.ignored_line = line;
}

void barrier(Site site) {
  if (site.line == device.ignored_line &&
      std::string_view(site.file).ends_with(device.ignored_file)) {
    return;
  }
  device.crew->next_barrier().release();
  wait_for(Wait::kBarrier, site);
  device.crew->last_barrier().acquire();
}

void shuffle(Site site, const void* value, void* result, size_t bytes, int source_lane) {
  Fiber& fiber = *device.running;
  fiber.value = value;
  fiber.result = result;
  fiber.bytes = bytes;
  fiber.source_lane = source_lane;
  wait_for(Wait::kShuffle, site);
}

uint32_t ballot(Site site, bool vote) {
  device.running->votes = static_cast<uint32_t>(vote);
  wait_for(Wait::kBallot, site);
  return device.running->votes;
}

void assert_failed(const char* message) {
  device.failed_assertion = message;
}

}  // namespace evox_ops::cuda::host
