# These programs are run by the tests in tests/runtime/ of the repository.
add_executable(answer answer.c)
target_link_libraries(answer PRIVATE kbake_print kbake PkgConfig::KBAKE_NEEDS)

add_executable(compare_versions compare_versions.c ../src/version_order.c)

add_executable(contract contract.c)
target_link_libraries(contract PRIVATE kbake Threads::Threads)

add_executable(starve starve.c)
target_link_libraries(starve PRIVATE kbake_static)
target_link_options(starve PRIVATE LINKER:--wrap=malloc,--wrap=calloc)

# It replaces malloc, as a sanitizer does.
if(NOT KBAKE_SANITIZE)
    add_executable(count_allocations count_allocations.c)
    target_link_libraries(count_allocations PRIVATE kbake)
endif()

if(KBAKE_SANITIZE MATCHES "fuzzer")
    add_executable(fuzz fuzz.c ../src/sha256.c)
    target_link_libraries(fuzz PRIVATE kbake_print kbake_static PkgConfig::KBAKE_NEEDS)
    target_link_options(fuzz PRIVATE -fsanitize=fuzzer)
endif()
