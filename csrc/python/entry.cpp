// evox_ops._entry: the short way from Python to the dispatcher.
//
// An entry is a function that calls the first of its overloads whose schema the arguments plainly
// fit. `torch.ops` would throw for each one that they do not fit, and has a slower parser. It is a
// module of its own, so that the operator library needs no Python.

#include <ATen/PythonTorchFunctionTLS.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <c10/core/impl/TorchDispatchModeTLS.h>
#include <torch/csrc/Exceptions.h>
#include <torch/csrc/tensor/python_tensor.h>

#include <algorithm>
#include <iterator>
#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "python/parameter.h"

namespace evox_ops::python {
namespace {

// As Python passes them: the values of the keywords follow the positional ones.
struct Arguments {
  PyObject* const* values;
  Py_ssize_t positional_count;
  PyObject* keywords;

  Py_ssize_t keyword_count() const {
    return keywords == nullptr ? 0 : PyTuple_GET_SIZE(keywords);
  }

  PyObject* find_keyword(const Parameter& parameter) const {
    for (Py_ssize_t i = 0; i < keyword_count(); ++i) {
      if (parameter.is_named(PyTuple_GET_ITEM(keywords, i))) {
        return values[positional_count + i];
      }
    }
    return nullptr;
  }
};

class Overload {
 public:
  Overload(const std::string& name, const std::string& overload)
      : op_(c10::Dispatcher::singleton().findSchemaOrThrow(name.c_str(), overload.c_str())) {
    for (const c10::Argument& argument : op_.schema().arguments()) {
      parameters_.emplace_back(argument);
      positional_count_ += argument.kwarg_only() ? 0 : 1;
    }
    for (const c10::Argument& result : op_.schema().returns()) {
      TORCH_CHECK(result.type()->kind() == c10::TypeKind::TensorType, "evox_ops: ", name,
                  " returns ", result.type()->str(), ", expected only tensors");
    }
  }

  // How many of its first parameters take just what the other's do.
  size_t common_parameters(const Overload& other) const {
    const auto [own, others] = std::ranges::mismatch(parameters_, other.parameters_);
    return own - parameters_.begin();
  }

  // Whether the arguments fit. If so, they are all that is on the stack. If a parameter has refused
  // its argument, the stack has those before it.
  bool bind(const Arguments& arguments, Stack& stack) const {
    stack.clear();
    stack.reserve(parameters_.size());
    Py_ssize_t used = 0;
    for (const Parameter& parameter : parameters_) {
      PyObject* object = std::ssize(stack) < arguments.positional_count
                             ? arguments.values[stack.size()]
                             : arguments.find_keyword(parameter);
      if (!parameter.push(object, stack)) {
        return false;
      }
      used += object == nullptr ? 0 : 1;
    }
    return arguments.positional_count <= positional_count_ &&
           used == arguments.positional_count + arguments.keyword_count();
  }

  PyObject* call(Stack& stack) const {
    // Dropping the last reference to a tensor but Python's own would take the GIL again.
    c10::SmallVector<c10::IValue, 4> tensors;
    std::copy_if(stack.begin(), stack.end(), std::back_inserter(tensors),
                 [](const c10::IValue& value) { return value.isTensor() || value.isTensorList(); });
    {
      // Always, since small arguments may ask for a large result.
      const py::gil_scoped_release released;
      op_.callBoxed(stack);
    }
    if (stack.size() == 1) {
      return THPVariable_Wrap(std::move(stack[0]).toTensor());
    }
    py::tuple results(stack.size());
    for (Py_ssize_t i = 0; i < std::ssize(stack); ++i) {
      PyObject* result = THPVariable_Wrap(std::move(stack[i]).toTensor());
      if (result == nullptr) {
        return nullptr;
      }
      PyTuple_SET_ITEM(results.ptr(), i, result);
    }
    return results.release().ptr();
  }

 private:
  c10::OperatorHandle op_;
  std::vector<Parameter> parameters_;
  Py_ssize_t positional_count_ = 0;
};

struct Entry {
  std::string name;
  std::vector<Overload> overloads;
  std::vector<size_t> common_with_previous;
  // Gets the calls that are declined. If it is None, they return None.
  py::object otherwise;
  PyMethodDef method{};
};

// A mode must see the call that the Python function makes, which alone follows the default tensor
// type.
bool needs_python() {
  return at::impl::torch_function_mode_enabled() ||
         c10::impl::TorchDispatchModeTLS::any_modes_set() ||
         torch::tensors::get_default_dispatch_key() != c10::DispatchKey::CPU;
}

PyObject* enter(PyObject* self, PyObject* const* values, Py_ssize_t count, PyObject* keywords) {
  HANDLE_TH_ERRORS
  const auto* entry = static_cast<const Entry*>(PyCapsule_GetPointer(self, nullptr));
  if (!needs_python()) {
    Stack stack;
    for (size_t i = 0; i < entry->overloads.size(); ++i) {
      // It would fail at the parameter where the last one did.
      const bool is_hopeless = entry->common_with_previous[i] > stack.size();
      if (!is_hopeless && entry->overloads[i].bind({values, count, keywords}, stack)) {
        return entry->overloads[i].call(stack);
      }
    }
  }
  return entry->otherwise.is_none()
             ? py::none().release().ptr()
             : PyObject_Vectorcall(entry->otherwise.ptr(), values, count, keywords);
  END_HANDLE_TH_ERRORS
}

// `overloads` are pairs such as ("evox_ops::clamp", "Scalar").
py::object make_entry(const std::string& name, const py::list& overloads, py::object otherwise) {
  auto owned = std::make_unique<Entry>(Entry{name, {}, {}, std::move(otherwise)});
  Entry& entry = *owned;
  for (const py::handle pair : overloads) {
    const auto [op, overload] = pair.cast<std::pair<std::string, std::string>>();
    Overload next(op, overload);
    entry.common_with_previous.push_back(
        entry.overloads.empty() ? 0 : next.common_parameters(entry.overloads.back()));
    entry.overloads.push_back(std::move(next));
  }
  entry.method = {entry.name.c_str(),
                  reinterpret_cast<PyCFunction>(reinterpret_cast<void (*)()>(enter)),
                  METH_FASTCALL | METH_KEYWORDS, nullptr};
  const py::capsule self(owned.release(), [](void* data) { delete static_cast<Entry*>(data); });
  return py::reinterpret_steal<py::object>(PyCFunction_New(&entry.method, self.ptr()));
}

}  // namespace
}  // namespace evox_ops::python

PYBIND11_MODULE(_entry, module) {
  module.def("make_entry", evox_ops::python::make_entry);
}
