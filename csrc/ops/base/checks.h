// Argument checks that all operators share. They accept symbolic sizes.
#pragma once

#include <ATen/core/Tensor.h>
#include <c10/core/SymInt.h>
#include <c10/util/Exception.h>

#include <cstdint>
#include <ostream>
#include <string>
#include <string_view>
#include <vector>

// Raises the Python exception `kind` (Error is RuntimeError) on behalf of the operator `op`.
#define EVOX_CHECK(kind, condition, op, ...) \
  TORCH_CHECK_WITH(kind, condition, "evox_ops.", op, ": ", __VA_ARGS__)

// For a SymBool. One that depends on data becomes an assertion at run time.
#define EVOX_CHECK_SYM(condition, op, ...) \
  EVOX_CHECK(ValueError, (condition).expect_true(__FILE__, __LINE__), op, __VA_ARGS__)

namespace evox_ops::ops {

using at::Tensor;
using Name = std::string_view;

// An argument's name, or an item of a list such as `keys[1]`.
struct Argument {
  Name name;
  int64_t item = -1;
};

std::ostream& operator<<(std::ostream& stream, const Argument& argument);

// As Python spells it: "float32".
std::string dtype_name(at::ScalarType dtype);

// The dtypes that an argument may have besides the ten that every operator takes.
enum class Also : uint8_t { kNone, kComplex, kWideUnsigned };

// A dense tensor of such a dtype.
void check_tensor(Name op, Argument argument, const Tensor& tensor, Also also = Also::kNone);

// A tensor that stands for the list of its slices along dim 0, which is not empty.
void check_stack(Name op, Name name, const Tensor& stack, Also also);

// One or more keys to sort by, of one shape and device.
void check_keys(Name op, at::TensorList keys);
std::vector<Tensor> unstack_keys(Name op, const Tensor& keys);

// The non-negative form of `dim`. A 0-d tensor counts as having one dim, as in torch.
int64_t wrap_dim(Name op, int64_t dim, int64_t rank);

// Their non-negative forms in ascending order. None may come twice.
at::DimVector sorted_dims(Name op, at::IntArrayRef dims, int64_t rank);

// Whether the tensor is a single CPU element, which mixes with tensors on any device.
bool is_cpu_scalar(const Tensor& tensor);

// Finds the one device of an operator's tensors.
class CommonDevice {
 public:
  explicit CommonDevice(Name op) : op_(op) {}

  void add(Argument argument, const Tensor& tensor);

  at::Device get() const {
    return device_.value_or(at::kCPU);
  }

 private:
  Name op_;
  Argument first_;
  std::optional<at::Device> device_;
};

// A tensor with the shape and device of the argument `like`, which the caller passes.
void check_like(Name op,
                Argument argument,
                const Tensor& tensor,
                Argument like,
                c10::SymIntArrayRef shape,
                at::Device device,
                Also also = Also::kNone);

void check_dtype(Name op, Argument argument, const Tensor& tensor, at::ScalarType dtype);

// `whose` introduces `shape` in the message.
void check_broadcasts_to(
    Name op, Argument argument, const Tensor& tensor, Name whose, c10::SymIntArrayRef shape);

// Broadcasts `shape` with the argument's, in place.
void broadcast_with(Name op, Argument argument, c10::SymIntArrayRef sizes, at::SymDimVector& shape);

// Refuses a shape whose size in bytes overflows, before anything is allocated.
void check_fits_memory(Name op, c10::SymIntArrayRef shape, at::ScalarType dtype);

}  // namespace evox_ops::ops
