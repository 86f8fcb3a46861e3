// Regression tests of the extension loader, each explored by rankle.
#include <rankle/gtest.h>

#include "scenarios/loader/cases.h"

namespace scenarios {
namespace {

using fixtures::loader::make_loader;
using fixtures::loader::Variant;

constexpr const char* kMissingLibrary = "jit_extension.so: cannot open shared object file";
constexpr const char* kKilledBuilder = "--schedules 100 --ranks 2 --fault kill:rank=0";

TEST(RacyLoader, OpensALibraryThatIsStillBeingBuilt) {
  rankle::expect_finding("failure", "--schedules 100", {kMissingLibrary, "in replica"},
                         [] { load_same_source(*make_loader(Variant::kRacy), 3); });
}

TEST(RacyLoader, WaitsForEverForAKilledBuilder) {
  rankle::expect_finding("livelock", kKilledBuilder, {"FileBaton::wait"},
                         [] { load_same_source(*make_loader(Variant::kRacy), 1); });
}

TEST(UpstreamLoader, CanTakeTheLockBeforeTheBuilder) {
  rankle::expect_finding("failure", "--schedules 100", {kMissingLibrary},
                         [] { load_same_source(*make_loader(Variant::kUpstream), 3); });
}

TEST(UpstreamLoader, CanOpenTheLibraryOfAnotherProcess) {
  rankle::expect_finding("failure", "--schedules 300 --ranks 2", {"from this replica's source"},
                         [] { load_changed_sources(*make_loader(Variant::kUpstream), 1); });
}

RANKLE_TEST(FixedLoader, IsRightAcrossThreads, "--schedules 100") {
  load_same_source(*make_loader(Variant::kFixed), 3);
}

RANKLE_TEST(FixedLoader, IsRightAcrossProcesses, "--schedules 100 --ranks 2") {
  load_same_source(*make_loader(Variant::kFixed), 2);
}

RANKLE_TEST(FixedLoader, SurvivesAKilledBuilder, kKilledBuilder) { load_same_source(*make_loader(Variant::kFixed), 1); }

RANKLE_TEST(FixedLoader, GivesEveryThreadTheErrorOfAFailedBuild, "--schedules 100") {
  load_after_failed_build(*make_loader(Variant::kFixed), 2);
}

RANKLE_TEST(FixedLoader, GivesEachCallerItsOwnSources, "--schedules 100 --ranks 2") {
  load_changed_sources(*make_loader(Variant::kFixed), 2);
}

}  // namespace
}  // namespace scenarios
