# The program through which tests/parity sees logits, decoded weights and each step's loss. Only ./dev parity builds it.

add_executable(parity_driver EXCLUDE_FROM_ALL tools/parity_driver.cpp)
target_link_libraries(parity_driver PRIVATE graft::io graft_own_flags)
