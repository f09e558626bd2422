# The .cc files of these folders, without those of their subfolders.
function(skew_sources variable)
  list(TRANSFORM ARGN APPEND /*.cc OUTPUT_VARIABLE patterns)
  file(GLOB sources CONFIGURE_DEPENDS ${patterns})
  set(${variable} ${sources} PARENT_SCOPE)
endfunction()

# A subfolder with a CMakeLists.txt of its own brings its targets and its dependencies.
function(skew_add_subfolders)
  file(GLOB lists CONFIGURE_DEPENDS */CMakeLists.txt)
  foreach(list IN LISTS lists)
    get_filename_component(folder ${list} DIRECTORY)
    add_subdirectory(${folder})
  endforeach()
endfunction()

# skew_folder(a/b [OPEN] [USES folder...] [LIBRARIES library...] [PRIVATE library...]) makes the library skew_a_b.
#
# tools/ is on no include path. A folder's files include each other by their bare names. Its users get a path that has
# only a/b/b.h, or every header if it is OPEN, so any other #include fails to compile.
function(skew_folder folder)
  cmake_parse_arguments(PARSE_ARGV 1 THE OPEN "" "USES;LIBRARIES;PRIVATE")
  string(REPLACE / _ target skew_${folder})
  set(SKEW_FOLDERS ${SKEW_FOLDERS} ${target} PARENT_SCOPE)
  foreach(used IN LISTS THE_USES)
    string(REPLACE / _ library skew_${used})
    if(NOT library IN_LIST SKEW_FOLDERS)
      message(FATAL_ERROR "${folder} may not use ${used}, which does not come before it")
    endif()
    list(APPEND THE_LIBRARIES ${library})
  endforeach()

  get_filename_component(leaf ${folder} NAME)
  set(headers ${folder}/${leaf}.h)
  if(THE_OPEN)
    file(GLOB headers CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} ${folder}/*.h)
  endif()
  set(public ${CMAKE_CURRENT_BINARY_DIR}/public/${target})
  foreach(header IN LISTS headers)
    file(CONFIGURE OUTPUT ${public}/${header} CONTENT "#include \"${CMAKE_CURRENT_SOURCE_DIR}/${header}\"\n" @ONLY)
  endforeach()

  # The plugin's tests read their traces with the analysis, which takes minutes to compile under a sanitizer.
  if(NCCL_SKEW_PLUGIN_ONLY AND NOT folder MATCHES "^collect/")
    add_library(${target} STATIC IMPORTED GLOBAL)
    set_target_properties(${target} PROPERTIES IMPORTED_LOCATION ${PROJECT_SOURCE_DIR}/build/release/tools/lib${target}.a)
    target_include_directories(${target} INTERFACE ${public})
    target_link_libraries(${target} INTERFACE ${THE_LIBRARIES} ${THE_PRIVATE})
    return()
  endif()
  skew_sources(sources ${folder})
  add_library(${target} STATIC ${sources})
  target_include_directories(${target} PUBLIC ${public})
  target_link_libraries(${target} PUBLIC ${THE_LIBRARIES} PRIVATE ${THE_PRIVATE})
endfunction()
