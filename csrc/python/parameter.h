// Turns a Python object into an operator's argument, if it is the plain spelling of one.
//
// It takes only what `torch.ops` and the package's functions both take, and read alike. All else
// is left to them, so they alone convert, and they alone refuse a type.
#pragma once

#include <ATen/core/function_schema.h>
#include <ATen/core/ivalue.h>
#include <torch/csrc/Device.h>
#include <torch/csrc/Dtype.h>
#include <torch/csrc/Generator.h>
#include <torch/csrc/autograd/python_variable.h>

#include <algorithm>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

namespace evox_ops::python {

using Stack = std::vector<c10::IValue>;

inline std::optional<int64_t> to_int(PyObject* object) {
  if (!PyLong_CheckExact(object)) {
    return std::nullopt;
  }
  int overflow = 0;
  const int64_t value = PyLong_AsLongLongAndOverflow(object, &overflow);
  // A SymInt keeps the lowest ints for its pointers.
  return overflow == 0 && c10::SymInt::check_range(value) ? std::optional(value) : std::nullopt;
}

inline std::optional<at::Tensor> to_tensor(PyObject* object) {
  if (!THPVariable_CheckExact(object)) {
    return std::nullopt;
  }
  // The Python functions have other ways, or other words, for these.
  const at::Tensor& tensor = THPVariable_Unpack(object);
  const bool is_plain = tensor.defined() && !tensor.is_nested() && !tensor.is_complex();
  return is_plain ? std::optional(tensor) : std::nullopt;
}

template <class Item, std::optional<Item> (*kToItem)(PyObject*)>
std::optional<c10::List<Item>> to_list(PyObject* object) {
  if (!PyList_CheckExact(object) && !PyTuple_Check(object)) {
    return std::nullopt;
  }
  const std::span items(PySequence_Fast_ITEMS(object), PySequence_Fast_GET_SIZE(object));
  c10::List<Item> list;
  list.reserve(items.size());
  for (PyObject* item : items) {
    std::optional<Item> converted = kToItem(item);
    if (!converted) {
      return std::nullopt;
    }
    list.push_back(std::move(*converted));
  }
  return list;
}

// Each of these pushes the object and returns true, or leaves the stack as it is.
using Pusher = bool (*)(PyObject* object, Stack& stack);

template <auto kConvert>
bool push(PyObject* object, Stack& stack) {
  auto value = kConvert(object);
  if (value) {
    stack.emplace_back(std::move(*value));
  }
  return value.has_value();
}

inline bool push_number(PyObject* object, Stack& stack) {
  if (!PyFloat_CheckExact(object)) {
    return push<to_int>(object, stack);
  }
  stack.emplace_back(PyFloat_AS_DOUBLE(object));
  return true;
}

inline bool push_one_or_more_ints(PyObject* object, Stack& stack) {
  const std::optional<int64_t> one = to_int(object);
  if (!one) {
    return push<to_list<int64_t, to_int>>(object, stack);
  }
  stack.emplace_back(c10::List<int64_t>({*one}));
  return true;
}

inline std::optional<bool> to_bool(PyObject* object) {
  return PyBool_Check(object) ? std::optional(object == Py_True) : std::nullopt;
}

inline std::optional<std::string> to_string(PyObject* object) {
  if (!PyUnicode_Check(object) || !PyUnicode_IS_ASCII(object)) {
    return std::nullopt;
  }
  return std::string(static_cast<const char*>(PyUnicode_DATA(object)),
                     PyUnicode_GET_LENGTH(object));
}

inline std::optional<at::ScalarType> to_dtype(PyObject* object) {
  return THPDtype_Check(object) ? std::optional(reinterpret_cast<THPDtype*>(object)->scalar_type)
                                : std::nullopt;
}

inline std::optional<at::Device> to_device(PyObject* object) {
  return THPDevice_Check(object) ? std::optional(reinterpret_cast<THPDevice*>(object)->device)
                                 : std::nullopt;
}

inline std::optional<at::Generator> to_generator(PyObject* object) {
  return reinterpret_cast<PyObject*>(Py_TYPE(object)) == THPGeneratorClass
             ? std::optional(reinterpret_cast<THPGenerator*>(object)->cdata)
             : std::nullopt;
}

class Parameter {
 public:
  explicit Parameter(const c10::Argument& argument)
      : name_(argument.name()), default_(argument.default_value()) {
    c10::TypePtr type = argument.real_type();
    if (const auto optional = type->cast<c10::OptionalType>()) {
      is_optional_ = true;
      type = optional->getElementType();
    }
    push_ = pusher_of(type->str() + (argument.N() == 1 ? "1" : ""));
  }

  // Whether they take the same objects.
  bool operator==(const Parameter& other) const {
    return name_ == other.name_ && push_ == other.push_ && is_optional_ == other.is_optional_ &&
           default_.has_value() == other.default_.has_value();
  }

  bool is_named(PyObject* keyword) const {
    return PyUnicode_CompareWithASCIIString(keyword, name_.c_str()) == 0;
  }

  // A null `object` is one that the caller left out.
  bool push(PyObject* object, Stack& stack) const {
    if (object == nullptr) {
      if (default_) {
        stack.push_back(*default_);
      }
      return default_.has_value();
    }
    if (object == Py_None && is_optional_) {
      stack.emplace_back();
      return true;
    }
    return push_(object, stack);
  }

 private:
  static Pusher pusher_of(const std::string& type) {
    constexpr auto kToInts = to_list<int64_t, to_int>;
    static const std::vector<std::pair<std::string, Pusher>> kPushers{
        {"Tensor", python::push<to_tensor>},
        {"Tensor[]", python::push<to_list<at::Tensor, to_tensor>>},
        {"Scalar", push_number},
        {"int", python::push<to_int>},
        {"SymInt", python::push<to_int>},
        {"int[]", python::push<kToInts>},
        {"int[]1", push_one_or_more_ints},
        {"SymInt[]", python::push<kToInts>},
        {"SymInt[]1", python::push<kToInts>},
        {"int[][]", python::push<to_list<c10::List<int64_t>, kToInts>>},
        {"bool", python::push<to_bool>},
        {"str", python::push<to_string>},
        {"ScalarType", python::push<to_dtype>},
        {"Device", python::push<to_device>},
        {"Generator", python::push<to_generator>}};
    const auto found = std::find_if(kPushers.begin(), kPushers.end(),
                                    [&](const auto& row) { return row.first == type; });
    return found != kPushers.end() ? found->second : +[](PyObject*, Stack&) { return false; };
  }

  std::string name_;
  std::optional<c10::IValue> default_;
  bool is_optional_ = false;
  Pusher push_;
};

}  // namespace evox_ops::python
