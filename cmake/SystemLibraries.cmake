# Finds the system's libraries, and names all that are missing at once.
set(missing "")
function(skew_require package)
  foreach(variable IN LISTS ARGN)
    if(NOT ${variable})
      set(missing "${missing} ${package}" PARENT_SCOPE)
    endif()
  endforeach()
endfunction()

find_package(fmt QUIET)
skew_require(libfmt-dev fmt_FOUND)
find_package(CLI11 QUIET)
skew_require(libcli11-dev CLI11_FOUND)
find_package(simdjson QUIET)
skew_require(libsimdjson-dev simdjson_FOUND)
find_package(SQLite3 QUIET)
skew_require(libsqlite3-dev SQLite3_FOUND)
find_package(ZLIB QUIET)
skew_require(zlib1g-dev ZLIB_FOUND)
find_package(prometheus-cpp QUIET)
skew_require(prometheus-cpp-dev prometheus-cpp_FOUND)
find_path(ASIO_INCLUDE_DIR asio.hpp)
skew_require(libasio-dev ASIO_INCLUDE_DIR)

# The plugin carries these inside, since the job's process may have its own.
find_path(XXHASH_INCLUDE_DIR xxhash.h)
skew_require(libxxhash-dev XXHASH_INCLUDE_DIR)
find_path(ZSTD_INCLUDE_DIR zstd.h)
find_library(ZSTD_LIBRARY NAMES libzstd.a zstd)
skew_require(libzstd-dev ZSTD_INCLUDE_DIR ZSTD_LIBRARY)
find_path(SODIUM_INCLUDE_DIR sodium.h)
find_library(SODIUM_LIBRARY NAMES libsodium.a sodium)
skew_require(libsodium-dev SODIUM_INCLUDE_DIR SODIUM_LIBRARY)

if(BUILD_TESTING)
  find_package(GTest QUIET)
  skew_require(libgtest-dev GTest_FOUND)
endif()

if(missing)
  message(FATAL_ERROR "Libraries are missing. On Debian or Ubuntu:\n  apt-get install${missing}\n"
    "Or have them downloaded and built in: set NCCL_SKEW_BUNDLE=ON, as docs/install.md describes.")
endif()

# The installed command has to find those that are outside the loader's usual folders.
set(CMAKE_INSTALL_RPATH_USE_LINK_PATH ON)
