// Window products along a line and their gradients, in linear time and with no division.
//
// Both work on jets: polynomials in k infinitesimals that each square to 0. Coefficient s belongs
// to the product of the infinitesimals whose bits are set in s, so a jet has 2^k, and a plain
// number has one. Any derivative of either function is one of them again, on jets twice as long.
#pragma once

#include <cstdint>

#include "core/base/lanes.h"
#include "core/window/line.h"
#include "core/window/product_call.h"

namespace evox_ops {

// Jets in memory. Steps count elements of T.
template <class T>
struct Jets {
  T* data;
  int64_t coefficient_step;
  int64_t step;

  EVOX_INLINE Jets operator[](int64_t i) const {
    return {data + i * step, coefficient_step, step};
  }
};

// Arithmetic on the first jet of each argument, with lanes V as coefficients.
template <class V>
struct JetAlgebra {
  using T = Element<V>;

  int64_t length;

  EVOX_INLINE void assign(Jets<T> target, T number) const {
    for (int64_t s = 0; s < length; ++s) {
      store(target.data + s * target.coefficient_step, splat<V>(s == 0 ? number : 0));
    }
  }

  EVOX_INLINE auto is_other_than_zero(Jets<const T> jet) const {
    auto is_other = load<V>(jet.data) != 0;
    for (int64_t s = 1; s < length; ++s) {
      is_other |= load<V>(jet.data + s * jet.coefficient_step) != 0;
    }
    return is_other;
  }

  // `target` may be `a` or `b`. The product is 0 in the lanes where it does not count.
  template <bool kAccumulates = false, class A, class B, class Mask = bool>
  EVOX_INLINE void multiply(Jets<T> target, Jets<A> a, Jets<B> b, Mask counts = true) const {
    for (int64_t s = length - 1; s >= 0; --s) {
      V sum = load<V>(a.data) * load<V>(b.data + s * b.coefficient_step);
      for (int64_t subset = s; subset != 0; subset = (subset - 1) & s) {
        sum += load<V>(a.data + subset * a.coefficient_step) *
               load<V>(b.data + (s ^ subset) * b.coefficient_step);
      }
      sum = counts ? sum : V{};
      T* coefficient = target.data + s * target.coefficient_step;
      store(coefficient, kAccumulates ? load<V>(coefficient) + sum : sum);
    }
  }

  template <class A, class B, class Mask>
  EVOX_INLINE void add_product(Jets<T> target, Jets<A> a, Jets<B> b, Mask counts) const {
    multiply<true>(target, a, b, counts);
  }
};

// One side of a group's middle. Its elements are numbered outward from there.
struct GroupSide {
  WindowLine line;
  WindowGroup group;
  bool is_before;

  EVOX_INLINE GroupSide opposite() const {
    return {line, group, !is_before};
  }
  EVOX_INLINE int64_t element(int64_t k) const {
    return is_before ? group.middle - 1 - k : group.middle + k;
  }
  // How many of the side's elements an output holds.
  EVOX_INLINE int64_t held_by(int64_t output) const {
    return is_before ? group.middle - line.begin(output) : line.end(output) - group.middle;
  }
  // The group's outputs, from the one that holds the fewest to the one that holds the most.
  EVOX_INLINE int64_t output(int64_t rank) const {
    return is_before ? group.end - 1 - rank : group.first + rank;
  }
  EVOX_INLINE int64_t output_count() const {
    return group.end - group.first;
  }
};

// Multiplies each of the group's outputs by its elements on this side. `spare` is one jet.
template <class V, class T>
EVOX_INLINE void multiply_by_side(
    JetAlgebra<V> algebra, const GroupSide& side, Jets<T> out, Jets<const T> x, Jets<T> spare) {
  algebra.assign(spare, 1);
  for (int64_t rank = 0, k = 0; rank < side.output_count(); ++rank) {
    const int64_t output = side.output(rank);
    for (const int64_t held = side.held_by(output); k < held; ++k) {
      algebra.multiply(spare, spare, x[side.element(k)]);
    }
    algebra.multiply(out[output], out[output], spare);
  }
}

// Adds to each of the side's elements the gradient that it gets from the group's outputs.
// `inward` has a jet for each such element, and `spare` has two.
template <class V, class T>
EVOX_INLINE void add_side_gradient(JetAlgebra<V> algebra,
                                   const GroupSide& side,
                                   Jets<T> x_grad,
                                   Jets<const T> x,
                                   Jets<const T> out_grad,
                                   Jets<T> inward,
                                   Jets<T> spare) {
  int64_t rank = side.output_count() - 1;
  const int64_t count = side.held_by(side.output(rank));
  if (count == 0) {
    return;
  }
  // inward[k] is the product of the elements between k and the middle.
  algebra.assign(inward, 1);
  for (int64_t k = 1; k < count; ++k) {
    algebra.multiply(inward[k], inward[k - 1], x[side.element(k - 1)]);
  }
  // `outward` sums, over the outputs that hold k, their gradient times all their other elements.
  const Jets<T> outward = spare[0];
  const Jets<T> far_product = spare[1];
  const GroupSide far_side = side.opposite();
  algebra.assign(outward, 0);
  algebra.assign(far_product, 1);
  // An unused output has the gradient 0, which times what is not finite would be NaN.
  decltype(algebra.is_other_than_zero(out_grad)) is_any_used{};
  for (int64_t k = count - 1, far = 0; k >= 0; --k) {
    for (; rank >= 0 && side.held_by(side.output(rank)) > k; --rank) {
      for (const int64_t held = far_side.held_by(side.output(rank)); far < held; ++far) {
        algebra.multiply(far_product, far_product, x[far_side.element(far)]);
      }
      const auto is_used = algebra.is_other_than_zero(out_grad[side.output(rank)]);
      algebra.add_product(outward, out_grad[side.output(rank)], far_product, is_used);
      is_any_used |= is_used;
    }
    algebra.add_product(x_grad[side.element(k)], outward, inward[k], is_any_used);
    algebra.multiply(outward, outward, x[side.element(k)], is_any_used);
  }
}

// Does a call's work for the outputs of one line from `first` on, at the place (outer, column).
// `spare` has two jets. For a gradient, `inward` has one for each element of a window.
template <class V, class T>
EVOX_INLINE void run_product_line(JetAlgebra<V> algebra,
                                  const ProductCall& call,
                                  WindowLine line,
                                  int64_t first,
                                  int64_t outer,
                                  int64_t column,
                                  Jets<T> spare,
                                  Jets<T> inward) {
  const auto along = [&]<class U>(U* data, int64_t size, int64_t start, int64_t step) {
    return Jets<U>{data + (outer * size + start) * call.inner + column,
                   call.outer * size * call.inner, smaller(step, size) * call.inner};
  };
  const auto elements = [&](auto* data) {
    return along(data, call.axis.size, line.first_element, line.element_step);
  };
  const auto outputs = [&](auto* data) {
    return along(data, call.axis.out_size, line.first_output, line.output_step);
  };
  const Jets<const T> x = elements(reinterpret_cast<const T*>(call.x));
  T* out = reinterpret_cast<T*>(call.out);
  while (first < line.output_count) {
    const GroupSide before{line, line.group_from(first), true};
    if (call.out_grad == nullptr) {
      for (int64_t output = first; output < before.group.end; ++output) {
        algebra.assign(outputs(out)[output], 1);
      }
      multiply_by_side(algebra, before, outputs(out), x, spare);
      multiply_by_side(algebra, before.opposite(), outputs(out), x, spare);
    } else {
      const Jets<const T> out_grad = outputs(reinterpret_cast<const T*>(call.out_grad));
      add_side_gradient(algebra, before, elements(out), x, out_grad, inward, spare);
      add_side_gradient(algebra, before.opposite(), elements(out), x, out_grad, inward, spare);
    }
    first = before.group.end;
  }
}

}  // namespace evox_ops
