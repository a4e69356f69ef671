# The program through which tests/parity sees logits, decoded weights and each step's loss. Only ./dev parity builds it.

add_executable(parity_driver EXCLUDE_FROM_ALL tools/parity_driver.cpp)
target_link_libraries(parity_driver PRIVATE graft::io graft_own_flags)

# Its adapter is loaded in PEFT too. Where the tests are built, so is this.
if(NOT GRAFT_BUILD_TESTS)
    add_executable(example_03_own_head EXCLUDE_FROM_ALL examples/03_own_head.cpp)
    target_compile_definitions(example_03_own_head PRIVATE GRAFT_FIXTURES="${PROJECT_SOURCE_DIR}/tests/fixtures")
    target_link_libraries(example_03_own_head PRIVATE graft::text graft_own_flags)
endif()
