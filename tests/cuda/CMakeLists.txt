# The GPU back end's tests. They run on whichever module SCULL_CUDA_MODULE names.
file(GLOB host_form_sources CONFIGURE_DEPENDS host_form/*.cpp)
file(GLOB gpu_test_sources CONFIGURE_DEPENDS *.cpp)

add_library(gpu_test_objects OBJECT ${gpu_test_sources})
target_link_libraries(gpu_test_objects PRIVATE scull_test_support scull_core)

function(add_host_form name)
  add_library(${name} MODULE ${host_form_sources})
  target_include_directories(${name} PRIVATE .. ${PROJECT_SOURCE_DIR}/src)
  set_target_properties(${name} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
endfunction()

# These two go into the bundle of scripts/gpu-check.
add_host_form(host_form)
add_executable(scull_gpu_tests)
target_link_libraries(scull_gpu_tests PRIVATE gpu_test_objects scull_test_support scull_core
                                              GTest::gmock_main)
if(SCULL_SANITIZE)
  add_test(NAME gpu_host_form COMMAND scull_gpu_tests --gtest_brief=1)
  set_tests_properties(gpu_host_form PROPERTIES
                       ENVIRONMENT SCULL_CUDA_MODULE=$<TARGET_FILE:host_form>)
endif()
if(SCULL_SANITIZE OR CMAKE_CROSSCOMPILING)
  return()
endif()

# The same with the back end and the kernels under sanitizers, and the rest of the core as it is.
set(of_back_end "/units/scull_cuda_|/src/scull/cuda/")
set(back_end_sources ${core_sources})
list(FILTER back_end_sources INCLUDE REGEX ${of_back_end})
add_host_form(host_form_sanitized)
add_executable(scull_gpu_tests_sanitized ${back_end_sources}
               "$<FILTER:$<TARGET_OBJECTS:scull_core>,EXCLUDE,${of_back_end}>")
target_include_directories(scull_gpu_tests_sanitized PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(scull_gpu_tests_sanitized PRIVATE gpu_test_objects scull_test_support
                      $<TARGET_PROPERTY:scull_core,LINK_LIBRARIES> GTest::gmock_main)
foreach(target host_form_sanitized scull_gpu_tests_sanitized)
  target_compile_options(${target} PRIVATE -O1 -g1 -fsanitize=address,undefined
                                           -fno-sanitize-recover=all)
  target_link_options(${target} PRIVATE -fsanitize=address,undefined)
  set_target_properties(${target} PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
endforeach()

add_test(NAME gpu_host_form COMMAND scull_gpu_tests_sanitized --gtest_brief=1)
set_tests_properties(gpu_host_form PROPERTIES
                     ENVIRONMENT SCULL_CUDA_MODULE=$<TARGET_FILE:host_form_sanitized>)
