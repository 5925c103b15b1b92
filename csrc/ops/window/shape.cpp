#include "ops/window/shape.h"

#include <algorithm>
#include <functional>
#include <tuple>

namespace evox_ops::ops {
namespace {

using c10::SymInt;

constexpr size_t kNumbersPerDim = 6;

bool is_known_to_be(const SymInt& number, int64_t value) {
  return number.maybe_as_int() == value;
}

// A symbolic value is checked when the kernel runs.
void check_span(Name what, size_t dim, const SymInt& count, const SymInt& dilation) {
  const int64_t gaps = count.maybe_as_int().value_or(1) - 1;
  const int64_t step = dilation.maybe_as_int().value_or(1);
  EVOX_CHECK(ValueError, gaps <= (kMaxWindowSpan - 1) / step, kReduceWindow, what,
             " overflows in dim ", dim, ": ", count, " elements ", dilation,
             " apart, expected to span at most 2^61");
}

template <class Results, class Function>
Results map_dims(const std::vector<WindowDim>& dims, Function function) {
  Results results(dims.size());
  std::transform(dims.begin(), dims.end(), results.begin(), function);
  return results;
}

}  // namespace

SymInt WindowDim::dilated_size() const {
  const SymInt span = (size - 1) * base_dilation + 1;
  return TORCH_GUARD_OR_FALSE(size.sym_gt(0)) ? span : span.max(0);
}

SymInt WindowDim::dilated_window() const {
  return (window - 1) * window_dilation + 1;
}

SymInt WindowDim::out_size() const {
  if (is_identity()) {
    return size;
  }
  const SymInt room = dilated_size() + low + high;
  if (TORCH_GUARD_OR_FALSE(room.sym_lt(dilated_window()))) {
    return 0;
  }
  const SymInt slack = room - dilated_window();
  // Neither test passes on a size that depends on data.
  return TORCH_GUARD_OR_FALSE(slack.sym_ge(0)) ? slack / stride + 1
                                               : (slack + stride).max(0) / stride;
}

bool WindowDim::is_identity() const {
  return is_known_to_be(window, 1) && is_known_to_be(stride, 1) && is_known_to_be(low, 0) &&
         is_known_to_be(high, 0) && is_known_to_be(base_dilation, 1);
}

WindowDim WindowDim::transposed() const {
  if (is_identity()) {
    return *this;
  }
  WindowDim result{out_size(), window, base_dilation,  dilated_window() - 1 - low,
                   0,          stride, window_dilation};
  // Just enough room for one window per element, and for none if there is no element.
  result.high = dilated_size() + low - result.dilated_size();
  return result;
}

WindowAxis WindowDim::to_axis() const {
  if (is_identity()) {
    return {size.expect_int(), size.expect_int()};
  }
  WindowAxis axis{size.expect_int(), out_size().expect_int(), window.expect_int()};
  axis.low = low.expect_int();
  // A step that is never taken is left at 1, however large it is.
  axis.stride = axis.out_size > 1 ? stride.expect_int() : 1;
  axis.base_dilation = axis.size > 1 ? base_dilation.expect_int() : 1;
  const int64_t step = axis.window > 1 ? window_dilation.expect_int() : 1;
  // Positions at which every window has only padding are left out.
  const int64_t first =
      std::max<int64_t>(ceil_div(axis.low - (axis.out_size - 1) * axis.stride, step), 0);
  const int64_t last = floor_div(axis.low + (axis.size - 1) * axis.base_dilation, step);
  axis.window_dilation = step;
  if (const int64_t count = std::min(last + 1, axis.window) - first; count > 0) {
    axis = axis.with_positions(first, count);
    axis.window_dilation = count > 1 ? step : 1;
  }
  return axis;
}

WindowShape::WindowShape(c10::SymIntArrayRef sizes, c10::ArrayRef<c10::IValue> lists) {
  const bool is_named = lists[2].isString();
  // Its numbers, or none if it stands for the default.
  const auto read = [&](size_t position, Name name, size_t per_dim) {
    const c10::IValue& list = lists[position];
    if (!list.isList()) {
      return c10::ArrayRef<c10::IValue>();
    }
    const c10::ArrayRef<c10::IValue> numbers = list.toListRef();
    const bool is_default = numbers.empty() && position > 0 && !is_named;
    EVOX_CHECK(ValueError, is_default || numbers.size() == per_dim * sizes.size(), kReduceWindow,
               name, " is ", c10::SymIntArrayRef(list.toSymIntVector()), ", expected ",
               per_dim * sizes.size(), " numbers for an operand of shape ", sizes);
    return numbers;
  };
  const auto item = [](c10::ArrayRef<c10::IValue> numbers, size_t i, int64_t absent) {
    return numbers.empty() ? SymInt(absent) : numbers[i].toSymInt();
  };
  const auto windows = read(0, "window_dimensions", 1);
  const auto strides = read(1, "window_strides", 1);
  const auto pads = read(2, "padding", 2);
  const auto base_dilation = read(3, "base_dilation", 1);
  const auto window_dilation = read(4, "window_dilation", 1);
  dims_.reserve(sizes.size());
  for (size_t dim = 0; dim < sizes.size(); ++dim) {
    dims_.push_back({sizes[dim], windows[dim].toSymInt(), item(strides, dim, 1),
                     item(pads, 2 * dim, 0), item(pads, 2 * dim + 1, 0),
                     item(base_dilation, dim, 1), item(window_dilation, dim, 1)});
  }
  check();
  // After the check, which keeps a window's span, and so its pads, within range.
  const Padding padding =
      is_named ? parse_padding(kReduceWindow, lists[2].toStringView()) : Padding::kValid;
  for (WindowDim& dim : dims_) {
    if (padding != Padding::kValid) {
      std::tie(dim.low, dim.high) = named_pads(padding, dim.size, dim.dilated_window(), dim.stride);
    }
  }
}

WindowShape::WindowShape(c10::SymIntArrayRef sizes, c10::SymIntArrayRef geometry) {
  EVOX_CHECK(ValueError, geometry.size() == kNumbersPerDim * sizes.size(), kReduceWindow,
             "geometry is ", geometry, ", expected six numbers for each dim of ", sizes);
  dims_.reserve(sizes.size());
  for (size_t dim = 0; dim < sizes.size(); ++dim) {
    const c10::SymIntArrayRef row = geometry.slice(kNumbersPerDim * dim, kNumbersPerDim);
    dims_.push_back({sizes[dim], row[0], row[1], row[2], row[3], row[4], row[5]});
  }
  check();
}

void WindowShape::check() const {
  for (size_t i = 0; i < dims_.size(); ++i) {
    const WindowDim& dim = dims_[i];
    if (dim.is_identity() && is_known_to_be(dim.window_dilation, 1)) {
      continue;
    }
    const auto check_positive = [&](Name name, const SymInt& value) {
      EVOX_CHECK_SYM(value.sym_ge(1), kReduceWindow, name, "[", i, "] is ", value,
                     ", expected at least 1");
    };
    check_positive("window_dimensions", dim.window);
    check_positive("window_strides", dim.stride);
    check_positive("base_dilation", dim.base_dilation);
    check_positive("window_dilation", dim.window_dilation);
    check_span("operand with base_dilation", i, dim.size, dim.base_dilation);
    check_span("window_dimensions with window_dilation", i, dim.window, dim.window_dilation);
    for (const SymInt& pad : {dim.low, dim.high}) {
      const int64_t known = pad.maybe_as_int().value_or(0);
      EVOX_CHECK(ValueError, known >= -kMaxWindowSpan && known <= kMaxWindowSpan, kReduceWindow,
                 "padding overflows in dim ", i, ": ", pad, ", expected -2^61 to 2^61");
    }
  }
}

std::vector<SymInt> WindowShape::packed() const {
  std::vector<SymInt> geometry;
  geometry.reserve(kNumbersPerDim * dims_.size());
  for (const WindowDim& dim : dims_) {
    geometry.insert(geometry.end(), {dim.window, dim.stride, dim.low, dim.high, dim.base_dilation,
                                     dim.window_dilation});
  }
  return geometry;
}

at::SymDimVector WindowShape::sizes() const {
  return map_dims<at::SymDimVector>(dims_, [](const WindowDim& dim) { return dim.size; });
}

at::SymDimVector WindowShape::out_sizes() const {
  return map_dims<at::SymDimVector>(dims_, std::mem_fn(&WindowDim::out_size));
}

WindowForm WindowShape::to_form() const {
  return WindowForm::of(map_dims<WindowAxes>(dims_, std::mem_fn(&WindowDim::to_axis)));
}

bool WindowShape::shares_elements_among_at_most(int64_t windows) const {
  int64_t product = 1;
  return std::all_of(dims_.begin(), dims_.end(), [&](const WindowDim& dim) {
    const int64_t positions = dim.window.maybe_as_int().value_or(INT64_MAX);
    const int64_t step =
        is_known_to_be(dim.window_dilation, 1) ? dim.stride.maybe_as_int().value_or(1) : 1;
    const int64_t outputs = dim.out_size().maybe_as_int().value_or(INT64_MAX);
    product *= std::min({ceil_div(positions, step), outputs, windows + 1});
    return product <= windows;
  });
}

WindowShape WindowShape::transposed() const {
  return WindowShape(map_dims<std::vector<WindowDim>>(dims_, std::mem_fn(&WindowDim::transposed)));
}

WindowShape WindowShape::permuted(at::IntArrayRef order) const {
  std::vector<WindowDim> dims;
  dims.reserve(order.size());
  for (const int64_t dim : order) {
    dims.push_back(dims_[dim]);
  }
  return WindowShape(std::move(dims));
}

}  // namespace evox_ops::ops
