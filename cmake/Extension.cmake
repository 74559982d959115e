# The Python extension, of the program's own objects. pip builds it into the package. In any other
# build it is only there for clang-tidy, and is made if it is asked for by name.
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_ROOT
                OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

if(SCULL_SANITIZE)
  set(keep_names NOSTRIP)
endif()
# In its own domain, it shares no types or exception translators with other extensions.
nanobind_add_module(_native NB_DOMAIN scull NB_SUPPRESS_WARNINGS NOMINSIZE PROTECT_STACK
                    ${keep_names} ${binding_sources})
get_target_property(nanobind_library _native LINK_LIBRARIES)
set_target_properties(${nanobind_library} PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
target_compile_options(${nanobind_library} PRIVATE -w)
target_link_libraries(_native PRIVATE scull_core)

# Hidden visibility alone would leave the instances of the standard library's templates exported.
set(exports ${PROJECT_SOURCE_DIR}/src/scull/bindings/exports.map)
target_link_options(_native PRIVATE LINKER:--version-script=${exports})
set_target_properties(_native PROPERTIES LINK_DEPENDS ${exports})

if(SKBUILD)
  install(TARGETS _native LIBRARY DESTINATION scull)
  install(TARGETS scull RUNTIME DESTINATION scull/bin)
else()
  set_target_properties(_native PROPERTIES EXCLUDE_FROM_ALL ON)
endif()
