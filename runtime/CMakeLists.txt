cmake_minimum_required(VERSION 3.18)

project(kbake VERSION 0.2.0 LANGUAGES C DESCRIPTION "Selects GPU kernels from kbake's archives")

# This changes only when kbake.h changes in a way that breaks programs which were built before.
set(abi_version 1)

option(KBAKE_WERROR "Treat warnings as errors" OFF)
option(KBAKE_BUILD_TESTS "Build the programs that tests/runtime/ runs" OFF)
set(KBAKE_SANITIZE "" CACHE STRING "Sanitizers, such as address,undefined; with fuzzer-no-link, the fuzzer is built")

include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

if(NOT CMAKE_SIZEOF_VOID_P EQUAL 8)
    message(FATAL_ERROR "libkbake needs a 64-bit target")
endif()
if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES AND CMAKE_SOURCE_DIR STREQUAL PROJECT_SOURCE_DIR)
    set(CMAKE_BUILD_TYPE RelWithDebInfo)
endif()

find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
# MessagePack's C library was renamed in its version 6.
pkg_search_module(KBAKE_MSGPACK REQUIRED msgpack-c msgpack)
set(required_modules libzip libzstd json-c nettle ${KBAKE_MSGPACK_MODULE_NAME})
pkg_check_modules(KBAKE_NEEDS REQUIRED IMPORTED_TARGET ${required_modules})

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_EXTENSIONS OFF)
add_compile_definitions(_DEFAULT_SOURCE)
add_compile_options(-Wall -Wextra -Wpedantic -Wconversion -Wshadow -Wformat=2 -Wstrict-prototypes -Wmissing-prototypes -Wvla)
if(KBAKE_WERROR)
    add_compile_options(-Werror)
endif()
if(KBAKE_SANITIZE)
    add_compile_options(-fsanitize=${KBAKE_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
    add_link_options(-fsanitize=${KBAKE_SANITIZE})
endif()

file(GLOB sources CONFIGURE_DEPENDS src/*.c)
add_library(kbake_objects OBJECT ${sources})
set_target_properties(kbake_objects PROPERTIES POSITION_INDEPENDENT_CODE ON C_VISIBILITY_PRESET hidden)
target_include_directories(kbake_objects PRIVATE include)
target_link_libraries(kbake_objects PRIVATE PkgConfig::KBAKE_NEEDS Threads::Threads)
target_compile_definitions(kbake_objects PRIVATE
    KBAKE_VERSION="${PROJECT_VERSION}" KBAKE_DATADIR="${CMAKE_INSTALL_FULL_DATADIR}")
if(KBAKE_SANITIZE MATCHES "address")
    target_compile_definitions(kbake_objects PRIVATE KBAKE_SEPARATE_PIECES)
endif()

add_library(kbake SHARED $<TARGET_OBJECTS:kbake_objects>)
set_target_properties(kbake PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION ${abi_version})
target_link_libraries(kbake PRIVATE PkgConfig::KBAKE_NEEDS Threads::Threads)

# The static library is one object whose inner names are local, so that they cannot clash with a program's. That takes
# machine code, which link-time optimization would not leave in the objects.
target_compile_options(kbake_objects PRIVATE -fno-lto)
add_custom_command(OUTPUT kbake.o
    COMMAND ${CMAKE_LINKER} -r -o kbake.o $<TARGET_OBJECTS:kbake_objects>
    COMMAND ${CMAKE_OBJCOPY} --localize-hidden kbake.o
    DEPENDS kbake_objects $<TARGET_OBJECTS:kbake_objects>
    COMMAND_EXPAND_LISTS VERBATIM)
add_library(kbake_static STATIC kbake.o)
set_target_properties(kbake_static PROPERTIES OUTPUT_NAME kbake LINKER_LANGUAGE C)
target_link_libraries(kbake_static INTERFACE ${KBAKE_NEEDS_LDFLAGS} -pthread)

foreach(library kbake kbake_static)
    target_include_directories(${library} INTERFACE
        $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
    add_library(kbake::${library} ALIAS ${library})
endforeach()

add_library(kbake_print OBJECT tool/print.c src/text.c)
target_include_directories(kbake_print PUBLIC include tool)
add_executable(kbake-select tool/main.c)
target_link_libraries(kbake-select PRIVATE kbake_print kbake)
# Outside the system's own folders, the program finds the library by its place beside it.
if(NOT CMAKE_INSTALL_PREFIX STREQUAL "/usr" AND NOT DEFINED CMAKE_INSTALL_RPATH)
    file(RELATIVE_PATH bin_to_lib "${CMAKE_INSTALL_FULL_BINDIR}" "${CMAKE_INSTALL_FULL_LIBDIR}")
    set_target_properties(kbake-select PROPERTIES INSTALL_RPATH "$ORIGIN/${bin_to_lib}")
endif()

# The paths in kbake.pc start from the file itself, so that they hold after `cmake --install --prefix`.
file(RELATIVE_PATH pc_to_lib "${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig" "${CMAKE_INSTALL_FULL_LIBDIR}")
file(RELATIVE_PATH pc_to_include "${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig" "${CMAKE_INSTALL_FULL_INCLUDEDIR}")
set(pc_libdir "\${pcfiledir}/${pc_to_lib}")
set(pc_includedir "\${pcfiledir}/${pc_to_include}")
if(CMAKE_INSTALL_PREFIX STREQUAL "/usr")
    set(pc_libdir "${CMAKE_INSTALL_FULL_LIBDIR}")
    set(pc_includedir "${CMAKE_INSTALL_FULL_INCLUDEDIR}")
endif()
list(JOIN required_modules ", " pc_requires)
configure_file(kbake.pc.in kbake.pc @ONLY)
write_basic_package_version_file(kbake-config-version.cmake COMPATIBILITY SameMajorVersion)

install(TARGETS kbake kbake_static EXPORT kbake)
install(TARGETS kbake-select)
install(FILES include/kbake.h TYPE INCLUDE)
install(FILES tool/kbake-select.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
install(FILES ${PROJECT_BINARY_DIR}/kbake.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
install(EXPORT kbake NAMESPACE kbake:: FILE kbake-config.cmake DESTINATION ${CMAKE_INSTALL_LIBDIR}/cmake/kbake)
install(FILES ${PROJECT_BINARY_DIR}/kbake-config-version.cmake DESTINATION ${CMAKE_INSTALL_LIBDIR}/cmake/kbake)

if(KBAKE_BUILD_TESTS)
    add_subdirectory(tests)
endif()
