#include "scenarios/loader/cases.h"

#include "fixtures/replicas/parallel_apply.h"
#include "scenarios/common/program.h"

namespace scenarios {
namespace {

using fixtures::loader::Loader;
using fixtures::replicas::parallel_apply;
using fixtures::replicas::Replica;

bool build_fails(Loader& loader) {
  try {
    load_and_call(loader, "undeclared");
    return false;
  } catch (const fixtures::loader::BuildError&) {
    return true;
  }
}

}  // namespace

int load_and_call(Loader& loader, const std::string& value) {
  return loader.load_inline("jit_extension", "int f() {return " + value + ";}", {"f"}).function<int()>("f")();
}

void load_same_source(Loader& loader, int replicas) {
  std::vector<int> batch(10, 1);
  const auto chunks = fixtures::replicas::split(batch.size(), replicas);
  parallel_apply(first_devices(chunks.size()), [&](Replica replica) {
    const int factor = load_and_call(loader, "2");
    const auto& chunk = chunks[replica.index];
    for (size_t row = 0; row < chunk.rows; ++row) batch[chunk.first_row + row] *= factor;
  });
  require(batch == std::vector<int>(10, 2), "ten twos");
}

void load_after_failed_build(Loader& loader, int replicas) {
  parallel_apply(first_devices(replicas), [&](Replica) {
    require(build_fails(loader), "the compiler's error");
    require(load_and_call(loader, "2") == 2, "2 from the corrected source");
  });
}

void load_changed_sources(Loader& loader, int replicas) {
  const int first_value = launcher_variable("RANK", 0) * replicas;
  parallel_apply(first_devices(replicas), [&](Replica replica) {
    const std::string value = std::to_string(first_value + replica.index);
    const std::string result = std::to_string(load_and_call(loader, value));
    require(result == value, value + " from this replica's source, not " + result);
  });
}

}  // namespace scenarios
