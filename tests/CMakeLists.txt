find_package(GTest REQUIRED)

file(GLOB support_sources CONFIGURE_DEPENDS support/*.cpp graph/operator_cases.cpp)
file(GLOB_RECURSE test_sources CONFIGURE_DEPENDS *.cpp)
list(REMOVE_ITEM test_sources ${support_sources})
list(FILTER test_sources EXCLUDE REGEX "/tests/cuda/")
join_into_units(test_sources ${CMAKE_CURRENT_SOURCE_DIR})

add_library(scull_test_support OBJECT ${support_sources})
target_include_directories(scull_test_support PUBLIC .)
target_link_libraries(scull_test_support PUBLIC GTest::gmock PRIVATE scull_core)

add_executable(scull_tests ${test_sources})
target_link_libraries(scull_tests PRIVATE scull_test_support scull_serve scull_dist scull_onnx
                                          scull_core)
# engine/train_step_test.cpp counts allocations.
target_link_options(scull_tests PRIVATE LINKER:--wrap=calloc)

# What scripts/check-arm runs. It is apart because a cross build of all tests takes long.
if(CMAKE_CROSSCOMPILING)
  add_executable(scull_operator_tests main.cpp backend/cpu_backend_test.cpp
                                      backend/image_products_test.cpp
                                      graph/operators_test.cpp)
  target_link_libraries(scull_operator_tests PRIVATE scull_test_support scull_core)
endif()

add_subdirectory(cuda)

add_test(NAME unit COMMAND scull_tests --gtest_brief=1)

# `unit` ran the kernels with the best instruction set here. These repeat them with lesser ones.
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64")
  foreach(isa avx2 sse4)
    add_test(NAME kernels_${isa}
             COMMAND scull_tests --gtest_brief=1
                     --gtest_filter=*Operators*:*Cpu*:*Store*:*Models*:*PackTokens*)
    set_tests_properties(kernels_${isa} PROPERTIES ENVIRONMENT SCULL_MAX_ISA=${isa})
  endforeach()
endif()
