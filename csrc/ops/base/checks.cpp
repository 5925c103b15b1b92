#include "ops/base/checks.h"

#include <c10/core/ScalarType.h>
#include <c10/util/safe_numerics.h>

#include <algorithm>

#include "ops/base/tensors.h"

namespace evox_ops::ops {
namespace {

// Any element may be widened to a float64, or get an int64 index.
int64_t working_size(at::ScalarType dtype) {
  return std::max<int64_t>(static_cast<int64_t>(c10::elementSize(dtype)), sizeof(int64_t));
}

// Sizes of 0 count as 1, since strides must fit too. An expanded or empty tensor can fail this.
bool fits_memory(c10::SymIntArrayRef shape, at::ScalarType dtype) {
  int64_t bytes = working_size(dtype);
  return std::none_of(shape.begin(), shape.end(), [&](const c10::SymInt& size) {
    return c10::mul_overflows(bytes, std::max<int64_t>(size.maybe_as_int().value_or(1), 1), &bytes);
  });
}

std::string size_limit(at::ScalarType dtype) {
  return c10::str("under 2^", working_size(dtype) == sizeof(int64_t) ? 60 : 59,
                  " elements, counting a size of 0 as 1");
}

}  // namespace

std::ostream& operator<<(std::ostream& stream, const Argument& argument) {
  stream << argument.name;
  return argument.item < 0 ? stream : stream << '[' << argument.item << ']';
}

std::string dtype_name(at::ScalarType dtype) {
  return std::string(c10::getDtypeNames(dtype).first);
}

void check_tensor(Name op, Argument argument, const Tensor& tensor, Also also) {
  EVOX_CHECK(TypeError, tensor.defined(), op, argument, " is None, expected a tensor");
  EVOX_CHECK(TypeError, !tensor.is_nested(), op, argument,
             " is a nested tensor, expected a strided one");
  EVOX_CHECK(TypeError, tensor.layout() == at::kStrided, op, argument, " has layout ",
             tensor.layout(), ", expected Strided");
  const at::ScalarType dtype = tensor.scalar_type();
  const bool is_extra = (also == Also::kComplex && at::isComplexType(dtype)) ||
                        (also == Also::kWideUnsigned && is_wide_unsigned(dtype));
  EVOX_CHECK(TypeError, to_dtype(dtype) || is_extra, op, argument, " has dtype ", dtype_name(dtype),
             ", expected bool, uint8, ",
             also == Also::kWideUnsigned ? "uint16, uint32, uint64, " : "",
             "int8, int16, int32, int64, float16, bfloat16, float32",
             also == Also::kComplex ? ", float64 or a complex dtype" : " or float64");
  EVOX_CHECK(ValueError, fits_memory(tensor.sym_sizes(), dtype), op, argument, " has shape ",
             tensor.sym_sizes(), ", whose size overflows, expected ", size_limit(dtype));
}

void check_stack(Name op, Name name, const Tensor& stack, Also also) {
  // One that is expanded or empty can have more slices than a list could hold.
  constexpr int64_t kMaxSlices = int64_t{1} << 24;
  check_tensor(op, {name}, stack, also);
  EVOX_CHECK(ValueError, stack.dim() > 0, op, name,
             " is 0-d, expected a tensor stacked along dim 0");
  EVOX_CHECK_SYM(stack.sym_size(0).sym_gt(0), op, name, " is empty, expected at least one slice");
  EVOX_CHECK(ValueError, stack.sym_size(0).maybe_as_int().value_or(1) <= kMaxSlices, op, name,
             " has shape ", stack.sym_sizes(),
             ", expected at most 2^24 tensors stacked along dim 0");
}

void check_keys(Name op, at::TensorList keys) {
  EVOX_CHECK(ValueError, !keys.empty(), op, "keys is empty, expected at least one key");
  check_tensor(op, {"keys", 0}, keys[0], Also::kWideUnsigned);
  for (int64_t i = 1; i < std::ssize(keys); ++i) {
    check_like(op, {"keys", i}, keys[i], {"keys", 0}, keys[0].sym_sizes(), keys[0].device(),
               Also::kWideUnsigned);
  }
}

std::vector<Tensor> unstack_keys(Name op, const Tensor& keys) {
  check_tensor(op, {"keys"}, keys, Also::kWideUnsigned);
  // Its slices would be 0-d keys, which nobody means to sort.
  EVOX_CHECK(ValueError, keys.dim() >= 2, op, "keys is a ", keys.dim(),
             "-d tensor, expected a list of keys, or a stack of them with at least 2 dims. For "
             "one key, pass [key]");
  check_stack(op, "keys", keys, Also::kWideUnsigned);
  return keys.unbind();
}

int64_t wrap_dim(Name op, int64_t dim, int64_t rank) {
  const int64_t dims = std::max<int64_t>(rank, 1);
  EVOX_CHECK(IndexError, dim >= -dims && dim < dims, op, "dim is ", dim, ", expected ", -dims,
             " to ", dims - 1, " for a ", rank, "-d tensor");
  return dim < 0 ? dim + dims : dim;
}

at::DimVector sorted_dims(Name op, at::IntArrayRef dims, int64_t rank) {
  at::DimVector sorted(dims.size());
  std::ranges::transform(dims, sorted.begin(),
                         [&](int64_t dim) { return wrap_dim(op, dim, rank); });
  std::sort(sorted.begin(), sorted.end());
  const auto* repeated = std::adjacent_find(sorted.begin(), sorted.end());
  EVOX_CHECK(ValueError, repeated == sorted.end(), op, "dim is ", dims,
             ", expected no repeated dim but got ", *repeated, " twice");
  return sorted;
}

bool is_cpu_scalar(const Tensor& tensor) {
  return tensor.dim() == 0 && tensor.is_cpu();
}

void CommonDevice::add(Argument argument, const Tensor& tensor) {
  if (is_cpu_scalar(tensor)) {
    return;
  }
  if (!device_) {
    device_ = tensor.device();
    first_ = argument;
  }
  EVOX_CHECK(Error, tensor.device() == *device_, op_, argument, " is on device ", tensor.device(),
             ", expected ", *device_, " like ", first_);
}

void check_like(Name op,
                Argument argument,
                const Tensor& tensor,
                Argument like,
                c10::SymIntArrayRef shape,
                at::Device device,
                Also also) {
  check_tensor(op, argument, tensor, also);
  EVOX_CHECK(Error, tensor.device() == device, op, argument, " is on device ", tensor.device(),
             ", expected ", device, " like ", like);
  const c10::SymIntArrayRef sizes = tensor.sym_sizes();
  const auto equal = [](const c10::SymInt& a, const c10::SymInt& b) {
    return a.sym_eq(b).expect_true(__FILE__, __LINE__);
  };
  EVOX_CHECK(ValueError, std::equal(sizes.begin(), sizes.end(), shape.begin(), shape.end(), equal),
             op, argument, " has shape ", sizes, ", expected ", shape, " like ", like);
}

void check_dtype(Name op, Argument argument, const Tensor& tensor, at::ScalarType dtype) {
  EVOX_CHECK(TypeError, tensor.scalar_type() == dtype, op, argument, " has dtype ",
             dtype_name(tensor.scalar_type()), ", expected ", dtype_name(dtype));
}

void check_broadcasts_to(
    Name op, Argument argument, const Tensor& tensor, Name whose, c10::SymIntArrayRef shape) {
  const c10::SymIntArrayRef sizes = tensor.sym_sizes();
  const auto expands_to = [](const c10::SymInt& from, const c10::SymInt& to) {
    return TORCH_GUARD_OR_FALSE(from.sym_eq(1)) || from.sym_eq(to).expect_true(__FILE__, __LINE__);
  };
  EVOX_CHECK(ValueError,
             sizes.size() <= shape.size() &&
                 std::equal(sizes.rbegin(), sizes.rend(), shape.rbegin(), expands_to),
             op, argument, " has shape ", sizes, ", expected one that broadcasts to ", whose, " ",
             shape);
}

void broadcast_with(Name op,
                    Argument argument,
                    c10::SymIntArrayRef sizes,
                    at::SymDimVector& shape) {
  if (const auto known = c10::asIntArrayRefSlowOpt(sizes);
      known && known == c10::asIntArrayRefSlowOpt(shape)) {
    return;
  }
  at::SymDimVector result = shape;
  if (sizes.size() > result.size()) {
    result.insert(result.begin(), sizes.size() - result.size(), 1);
  }
  auto* joint = result.end() - sizes.size();
  for (const c10::SymInt& size : sizes) {
    if (TORCH_GUARD_OR_FALSE(joint->sym_eq(1))) {
      *joint = size;
    } else if (!TORCH_GUARD_OR_FALSE(size.sym_eq(1))) {
      EVOX_CHECK_SYM(size.sym_eq(*joint), op, argument, " has shape ", sizes,
                     ", expected one that broadcasts with ", c10::SymIntArrayRef(shape));
    }
    ++joint;
  }
  EVOX_CHECK(ValueError, fits_memory(result, at::kLong), op, argument, " broadcasts to shape ",
             c10::SymIntArrayRef(result), ", whose size overflows, expected ",
             size_limit(at::kLong));
  shape = std::move(result);
}

void check_fits_memory(Name op, c10::SymIntArrayRef shape, at::ScalarType dtype) {
  EVOX_CHECK(ValueError, fits_memory(shape, dtype), op, "the size of a result of shape ", shape,
             " overflows, expected ", size_limit(dtype));
}

}  // namespace evox_ops::ops
