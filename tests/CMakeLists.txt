find_package(GTest REQUIRED)

file(GLOB_RECURSE test_sources CONFIGURE_DEPENDS *.cpp)
add_executable(scull_tests ${test_sources})
target_include_directories(scull_tests PRIVATE .)
target_link_libraries(scull_tests PRIVATE scull_core GTest::gmock)

add_test(NAME unit COMMAND scull_tests --gtest_brief=1)

# `unit` ran the kernels with the best instruction set here. These repeat them with lesser ones.
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64")
  foreach(isa avx2 sse4)
    add_test(NAME kernels_${isa}
             COMMAND scull_tests --gtest_brief=1 --gtest_filter=*Operators*:*Cpu*:*Store*:*Models*)
    set_tests_properties(kernels_${isa} PROPERTIES ENVIRONMENT SCULL_MAX_ISA=${isa})
  endforeach()
endif()
