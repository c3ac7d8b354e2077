file(GLOB targets CONFIGURE_DEPENDS *targets.cpp)
add_library(fuzz_targets STATIC ${targets})
target_link_libraries(fuzz_targets PUBLIC treadle_server treadle_train treadle::containers test_support)

add_executable(fuzz_test replay_test.cpp)
target_link_libraries(fuzz_test PRIVATE fuzz_targets GTest::gtest_main)
add_test(NAME fuzz COMMAND fuzz_test --gtest_brief=1)
set_tests_properties(fuzz PROPERTIES LABELS unit)

# It links only with clang: see scripts/tier4/fuzz.sh.
add_executable(fuzzer EXCLUDE_FROM_ALL driver.cpp mutator.cpp)
target_link_libraries(fuzzer PRIVATE fuzz_targets)
target_link_options(fuzzer PRIVATE -fsanitize=fuzzer -static-libsan)  # a shared runtime would not be loaded first
