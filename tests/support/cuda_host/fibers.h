// The threads of a block, as fibers that take turns on the caller's thread.
#pragma once

#include <functional>
#include <string>

#include "cuda/base/block.h"

namespace evox_ops::cuda::host {

// Runs a grid's blocks one after another, in a shuffled order. Within a block, a thread runs until
// it must wait for others, and then a random one goes on. Returns what went wrong, if anything.
std::string run_on_fibers(Grid grid, const std::function<void(Block, void*)>& kernel);

// From now on, threads pass the barrier on this line of a file whose path ends so.
void ignore_barrier(const std::string& file, int line);

}  // namespace evox_ops::cuda::host
