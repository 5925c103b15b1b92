// Sorts across blocks are left to CUB.

#include <cub/device/device_radix_sort.cuh>

#include "cuda/base/runtime.h"

namespace evox_ops::cuda {

template <class Value>
void radix_sort(Pairs<Value>& pairs, Pairs<Value>& spare, int64_t count, int bits) {
  cub::DoubleBuffer<uint64_t> keys(pairs.keys, spare.keys);
  cub::DoubleBuffer<Value> values(pairs.values, spare.values);
  size_t bytes = 0;
  const auto sort = [&](void* workspace) {
    check_status(cub::DeviceRadixSort::SortPairs(
        workspace, bytes, keys, values, static_cast<Value>(count), 0, bits, current_stream()));
  };
  sort(nullptr);  // Only sets `bytes`.
  sort(allocate(static_cast<int64_t>(bytes)).get());
  pairs = {keys.Current(), values.Current()};
  spare = {keys.Alternate(), values.Alternate()};
}

template void radix_sort(Pairs<uint32_t>&, Pairs<uint32_t>&, int64_t, int);
template void radix_sort(Pairs<uint64_t>&, Pairs<uint64_t>&, int64_t, int);

}  // namespace evox_ops::cuda
