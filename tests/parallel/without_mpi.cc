// The command's launch.cpp, compiled as where there is no MPI.
#include <sstream>

#include <doctest/doctest.h>

#include "cli/launch.hpp"

namespace graft::cli {

TEST_CASE("a build without MPI refuses to be one of several processes") {
    std::ostringstream text;
    Console console{text, text, false};
    int runs = 0;
    const Work work = [&](const Processes&, Console&) { return ++runs, Ending{}; };
    for (const Ending& ending : {work_as_one_of(2, work, console), start_processes(2, {})}) {
        CHECK(ending.status == 2);
        CHECK(ending.cause.find("has no MPI") != std::string::npos);
    }
    CHECK(runs == 0);
    CHECK(work_as_one_of(1, work, console).status == 0);
    CHECK(runs == 1);
}

}  // namespace graft::cli
