# A project apart from Ferrule's, which knows it only as installed.
cmake_minimum_required(VERSION 3.25)
project(Consumer LANGUAGES C)

option(WITH_CXX "Build the C++ programs in place of the C one" OFF)

if(NOT WITH_CXX)
  find_package(Ferrule 0.1 REQUIRED)
  add_executable(scores scores.c)
  target_link_libraries(scores PRIVATE Ferrule::ferrule)
  return()
endif()

enable_language(CXX)
find_package(Ferrule 0.1 REQUIRED COMPONENTS data data_static)

add_library(classify OBJECT classify.cc)
target_link_libraries(classify PRIVATE Ferrule::ferrule)

add_executable(classify_shared $<TARGET_OBJECTS:classify>)
target_link_libraries(classify_shared PRIVATE Ferrule::data)

add_executable(classify_static $<TARGET_OBJECTS:classify>)
target_link_libraries(classify_static PRIVATE Ferrule::data_static)
