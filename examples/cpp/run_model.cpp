// Runs a saved model that calls evox_ops, with no Python in the process.
//
//     run_model LIBRARY MODEL INPUT OUTPUTS
//
// LIBRARY is `evox_ops.library_path()`. MODEL is an AOTInductor package (.pt2) or a TorchScript
// model that takes one tensor and returns a tuple. INPUT is a tensor from `torch.save`, and OUTPUTS
// is written for `torch.load`.

#include <dlfcn.h>
#include <torch/csrc/inductor/aoti_package/model_package_loader.h>
#include <torch/csrc/jit/serialization/import.h>
#include <torch/csrc/jit/serialization/pickle.h>

#include <fstream>
#include <iostream>
#include <iterator>
#include <stdexcept>
#include <string>
#include <vector>

namespace {

// Loading the library registers its operators, so this must come before loading a model.
void load_operators(const char* library) {
  if (dlopen(library, RTLD_NOW) == nullptr) {
    throw std::runtime_error(dlerror());
  }
}

at::Tensor load_tensor(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  if (!file) {
    throw std::runtime_error("cannot read " + path);
  }
  return torch::jit::pickle_load({std::istreambuf_iterator<char>(file), {}}).toTensor();
}

void save_tensors(const std::vector<at::Tensor>& tensors, const std::string& path) {
  const std::vector<char> bytes =
      torch::jit::pickle_save(c10::ivalue::Tuple::create({tensors.begin(), tensors.end()}));
  std::ofstream file(path, std::ios::binary);
  if (!file.write(bytes.data(), std::ssize(bytes)).flush()) {
    throw std::runtime_error("cannot write " + path);
  }
}

std::vector<at::Tensor> run_package(const std::string& path, const at::Tensor& input) {
  return torch::inductor::AOTIModelPackageLoader(path).run({input});
}

std::vector<at::Tensor> run_script(const std::string& path, const at::Tensor& input) {
  const c10::IValue results = torch::jit::load(path).forward({input});
  std::vector<at::Tensor> outputs;
  for (const c10::IValue& result : results.toTupleRef().elements()) {
    outputs.push_back(result.toTensor());
  }
  return outputs;
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 5) {
    std::cerr << "usage: run_model LIBRARY MODEL INPUT OUTPUTS\n";
    return 2;
  }
  try {
    load_operators(argv[1]);
    const std::string model = argv[2];
    const auto run = model.ends_with(".pt2") ? run_package : run_script;
    save_tensors(run(model, load_tensor(argv[3])), argv[4]);
  } catch (const std::exception& error) {
    std::cerr << "run_model: " << error.what() << '\n';
    return 1;
  }
  return 0;
}
