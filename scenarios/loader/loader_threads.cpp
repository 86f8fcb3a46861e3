// The loader's cases on plain threads. With `rankle run --ranks N` they run across processes too.
#include "fixtures/support/files.h"
#include "scenarios/common/program.h"
#include "scenarios/loader/cases.h"

int main(int argc, char** argv) {
  using namespace scenarios;
  const char* usage = "loader_threads racy|upstream|fixed [REPLICAS [same-source|failed-build|changed-sources]]";
  return run_program(argc, argv, usage, [](const Arguments& arguments) {
    // A root that exists already: processes that race to make it would multiply the schedules of a proof.
    const auto loader =
        fixtures::loader::make_loader(fixtures::loader::parse_variant(arguments[0]), {.root = fixtures::user_cache()});
    const int replicas = count_argument(arguments, 1, 3);
    const std::string name = arguments.size() > 2 ? arguments[2] : "same-source";
    if (name == "same-source") return load_same_source(*loader, replicas);
    if (name == "failed-build") return load_after_failed_build(*loader, replicas);
    if (name == "changed-sources") return load_changed_sources(*loader, replicas);
    throw std::invalid_argument("no case '" + name + "'");
  });
}
