# The downloaded libraries, static and under the names that the system's have. Their own build files are not used: some
# need Autotools, and most would install themselves.
set_directory_properties(PROPERTIES COMPILE_OPTIONS "-w;-ffunction-sections;-fdata-sections")
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(generated ${CMAKE_CURRENT_BINARY_DIR}/include)

function(skew_licence name)
  install(FILES ${ARGN} DESTINATION share/nccl-skew/licenses/${name})
  if(SKBUILD)
    install(FILES ${ARGN} DESTINATION ${SKBUILD_METADATA_DIR}/licenses/${name} COMPONENT wheel EXCLUDE_FROM_ALL)
  endif()
endfunction()

# SOURCES are patterns. They and HEADERS are relative to the library's folder.
function(skew_bundle name)
  cmake_parse_arguments(PARSE_ARGV 1 THE "" ALIAS "SOURCES;HEADERS;DEFINE;LINK;LICENCE")
  foreach(paths THE_SOURCES THE_HEADERS THE_LICENCE)
    list(TRANSFORM ${paths} PREPEND ${${name}_source}/)
  endforeach()
  set(target bundled-${name})
  if(THE_SOURCES)
    file(GLOB_RECURSE sources ${THE_SOURCES})
    add_library(${target} STATIC EXCLUDE_FROM_ALL ${sources})
    target_include_directories(${target} SYSTEM PUBLIC ${THE_HEADERS})
    target_compile_definitions(${target} PRIVATE ${THE_DEFINE})
    target_link_libraries(${target} PUBLIC ${THE_LINK})
  else()
    add_library(${target} INTERFACE)
    target_include_directories(${target} SYSTEM INTERFACE ${THE_HEADERS})
  endif()
  if(THE_ALIAS)
    add_library(${THE_ALIAS} ALIAS ${target})
  endif()
  if(THE_LICENCE)
    skew_licence(${name} ${THE_LICENCE})
  endif()
endfunction()

skew_licence("" ${PROJECT_SOURCE_DIR}/LICENSE ${PROJECT_SOURCE_DIR}/packaging/THIRD-PARTY.md)

skew_bundle(cli11 ALIAS CLI11::CLI11 HEADERS include LICENCE LICENSE)
skew_bundle(fmt ALIAS fmt::fmt SOURCES src/format.cc HEADERS include LICENCE LICENSE.rst)
add_library(bundled-fmt-headers INTERFACE)
target_include_directories(bundled-fmt-headers SYSTEM INTERFACE ${fmt_source}/include)
target_compile_definitions(bundled-fmt-headers INTERFACE FMT_HEADER_ONLY)
add_library(fmt::fmt-header-only ALIAS bundled-fmt-headers)
skew_bundle(simdjson ALIAS simdjson::simdjson SOURCES singleheader/simdjson.cpp HEADERS singleheader LICENCE LICENSE)
skew_bundle(sqlite ALIAS SQLite::SQLite3 SOURCES sqlite3.c HEADERS . DEFINE SQLITE_OMIT_LOAD_EXTENSION
  LINK Threads::Threads m)
target_compile_options(bundled-sqlite PRIVATE -O1)  # half the time to compile

skew_bundle(zlib ALIAS ZLIB::ZLIB HEADERS . DEFINE HAVE_UNISTD_H HAVE_HIDDEN LICENCE LICENSE
  SOURCES adler32.c compress.c crc32.c deflate.c gzclose.c gzlib.c gzread.c gzwrite.c inffast.c inflate.c inftrees.c
    trees.c uncompr.c zutil.c)

skew_bundle(yaml SOURCES src/api.c src/loader.c src/parser.c src/reader.c src/scanner.c HEADERS include LICENCE License
  DEFINE YAML_VERSION_MAJOR=0 YAML_VERSION_MINOR=2 YAML_VERSION_PATCH=5 YAML_VERSION_STRING="0.2.5")
set(YAML_INCLUDE_DIR ${yaml_source}/include PARENT_SCOPE)
set(YAML_LIBRARY bundled-yaml PARENT_SCOPE)

skew_licence(asio ${asio_source}/share/doc/libasio-dev/copyright)
set(ASIO_INCLUDE_DIR ${asio_source}/include PARENT_SCOPE)
skew_licence(rapidjson ${rapidjson_source}/license.txt)
set(RAPIDJSON_INCLUDE_DIR ${rapidjson_source}/include PARENT_SCOPE)
skew_licence(spdlog ${spdlog_source}/LICENSE)
set(SPDLOG_INCLUDE_DIR ${spdlog_source}/include PARENT_SCOPE)
skew_licence(toml ${toml_source}/LICENSE)
set(TOML_INCLUDE_DIR ${toml_source}/include PARENT_SCOPE)
skew_licence(xxhash ${xxhash_source}/LICENSE)
set(XXHASH_INCLUDE_DIR ${xxhash_source} PARENT_SCOPE)

# zstd's trace hooks are weak symbols, which a job's own zstd could answer.
skew_bundle(zstd SOURCES lib/common/*.c lib/compress/*.c lib/decompress/*.c HEADERS lib
  DEFINE ZSTD_TRACE=0 ZSTD_DISABLE_ASM XXH_NAMESPACE=ZSTD_ LICENCE LICENSE)
set(ZSTD_INCLUDE_DIR ${zstd_source}/lib PARENT_SCOPE)
set(ZSTD_LIBRARY bundled-zstd PARENT_SCOPE)

# What libsodium's configure finds on 64-bit Linux. It chooses among the vector routines at run time.
set(found CONFIGURED _GNU_SOURCE HAVE_TI_MODE HAVE_INLINE_ASM HAVE_WEAK_SYMBOLS HAVE_ATOMIC_OPS HAVE_PTHREAD
  HAVE_POSIX_MEMALIGN HAVE_MMAP HAVE_MPROTECT HAVE_MLOCK HAVE_SYS_MMAN_H HAVE_SYS_RANDOM_H HAVE_GETRANDOM HAVE_GETPID
  HAVE_EXPLICIT_BZERO SODIUM_STATIC)
if(CMAKE_C_BYTE_ORDER STREQUAL "LITTLE_ENDIAN")
  list(APPEND found NATIVE_LITTLE_ENDIAN)
endif()
if(CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  list(APPEND found HAVE_CPUID HAVE_MMINTRIN_H HAVE_EMMINTRIN_H HAVE_PMMINTRIN_H HAVE_TMMINTRIN_H HAVE_SMMINTRIN_H
    HAVE_AVXINTRIN_H HAVE_AVX2INTRIN_H)
  # Here it detects AVX. Elsewhere it would ask for assembly routines that we have no use for.
  set_source_files_properties(${sodium_source}/src/libsodium/sodium/runtime.c PROPERTIES COMPILE_DEFINITIONS HAVE_AVX_ASM)
endif()
set(headers src/libsodium/include)
file(COPY ${sodium_source}/builds/msvc/version.h DESTINATION ${sodium_source}/${headers}/sodium)
skew_bundle(sodium SOURCES src/libsodium/*.c HEADERS ${headers} ${headers}/sodium DEFINE ${found}
  LINK Threads::Threads LICENCE LICENSE)
target_compile_options(bundled-sodium PRIVATE -fno-strict-aliasing -fno-strict-overflow)
set(SODIUM_INCLUDE_DIR ${sodium_source}/${headers} PARENT_SCOPE)
set(SODIUM_LIBRARY bundled-sodium PARENT_SCOPE)

skew_bundle(prometheus ALIAS prometheus-cpp::core SOURCES core/src/*serializer.cc HEADERS core/include
  LINK Threads::Threads LICENCE LICENSE)
target_include_directories(bundled-prometheus SYSTEM PUBLIC ${generated})
file(CONFIGURE OUTPUT ${generated}/prometheus/detail/core_export.h CONTENT "#define PROMETHEUS_CPP_CORE_EXPORT\n")

if(BUILD_TESTING)
  skew_bundle(googletest ALIAS GTest::gtest_main SOURCES googletest/src/gtest-all.cc googletest/src/gtest_main.cc
    HEADERS googletest/include googletest LINK Threads::Threads)
  target_compile_options(bundled-googletest PRIVATE -O0)
endif()
