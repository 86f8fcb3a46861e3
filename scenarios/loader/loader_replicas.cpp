// The reported script: a data-parallel module whose forward() loads `int f() {return 2;}` and multiplies by it.
#include "fixtures/replicas/data_parallel.h"
#include "scenarios/common/program.h"
#include "scenarios/loader/cases.h"
#include "scenarios/loader/multiply.h"

namespace scenarios {
namespace {

using fixtures::device::Array;

Array forward(fixtures::loader::Loader& loader, const Array& input) {
  const int factor = load_and_call(loader, "2");
  Array output(input.size(), input.stream());
  fixtures::device::check(multiply(output.data(), input.data(), factor, input.size(), input.stream()), "multiply");
  return output;
}

void run(const Arguments& arguments) {
  const auto loader = fixtures::loader::make_loader(fixtures::loader::parse_variant(arguments[0]));
  const fixtures::replicas::DataParallel model(first_devices(count_argument(arguments, 1, 3)),
                                               [&](const Array& input) { return forward(*loader, input); });
  const fixtures::device::Stream stream = fixtures::device::make_stream();
  const Array ones(std::vector<float>(10, 1), stream.get());
  require(model(ones, ones.size()).to_host() == std::vector<float>(10, 2), "ten twos");
}

}  // namespace
}  // namespace scenarios

int main(int argc, char** argv) {
  return scenarios::run_program(argc, argv, "loader_replicas racy|upstream|fixed [GPUS]", scenarios::run);
}
