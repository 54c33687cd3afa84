cmake_minimum_required(VERSION 3.20)
project(fastgemm LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
# Setting this keeps pybind11 from turning LTO on, which could move wide instructions into shared code.
set(CMAKE_INTERPROCEDURAL_OPTIMIZATION OFF)

find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(pybind11 CONFIG REQUIRED)
find_package(Threads REQUIRED)

# Sums wrap by design, and a fused multiply-add would change the bits of float results.
add_compile_options(-Wall -Wextra -fwrapv -ffp-contract=off)
include_directories(csrc)

list(LENGTH CMAKE_OSX_ARCHITECTURES architectures)
if(architectures GREATER 1)
  message(FATAL_ERROR "fastgemm builds for one architecture at a time, not ${CMAKE_OSX_ARCHITECTURES}; "
                      "set ARCHFLAGS to \"-arch arm64\" or \"-arch x86_64\"")
endif()

add_library(kernels OBJECT csrc/kernels/targets/registry.cpp)
# Kernels unroll and vectorize by pragma, which needs no OpenMP runtime; -O3 adds only size.
set(FASTGEMM_OPTIMIZE -O2 CACHE STRING "The optimization flag for kernels")
target_compile_options(kernels PRIVATE ${FASTGEMM_OPTIMIZE} -fopenmp-simd)
# By default GCC allocates registers loop by loop, and spills at the border of every tile.
target_compile_options(kernels PRIVATE $<$<CXX_COMPILER_ID:GNU>:-fira-region=one>)

# Adds a kernel, with its flags on its own file alone. An old compiler or assembler that rejects the
# flags or the sample instruction leaves it out. Kernels are added best first.
include(CheckCXXSourceCompiles)
function(add_kernel name descriptor instruction)
  list(JOIN ARGN " " CMAKE_REQUIRED_FLAGS)
  check_cxx_source_compiles("int main() { asm(\"${instruction}\"); }" FASTGEMM_BUILDS_${name})
  if(NOT FASTGEMM_BUILDS_${name})
    message(WARNING "fastgemm leaves out its ${name} kernel, which this compiler or assembler is too old for")
    return()
  endif()
  target_sources(kernels PRIVATE csrc/kernels/targets/${name}.cpp)
  set_source_files_properties(csrc/kernels/targets/${name}.cpp PROPERTIES COMPILE_OPTIONS "${ARGN}")
  set(descriptors "${descriptors}&${descriptor}," PARENT_SCOPE)
endfunction()

include(CheckCXXSymbolExists)
check_cxx_symbol_exists(__x86_64__ "" FASTGEMM_X86)
check_cxx_symbol_exists(__aarch64__ "" FASTGEMM_ARM)
if(FASTGEMM_X86)
  # GCC 12 warns about its own AVX-512 headers.
  add_kernel(avx512_vnni kAvx512Vnni "vpdpbusd %zmm0, %zmm0, %zmm0"
             -mfma -mf16c -mbmi2 -mavx512f -mavx512dq -mavx512bw -mavx512vl -mavx512vnni -Wno-uninitialized)
  add_kernel(avx_vnni kAvxVnni "{vex} vpdpbusd %ymm0, %ymm0, %ymm0" -mavx2 -mfma -mf16c -mavxvnni)
  add_kernel(avx2 kAvx2 "" -mavx2 -mfma -mf16c)
elseif(FASTGEMM_ARM)
  # GCC's first scheduling pass hoists loads until the tiles spill.
  target_compile_options(kernels PRIVATE $<$<CXX_COMPILER_ID:GNU>:-fno-schedule-insns>)
  add_kernel(i8mm kI8mm "smmla v0.4s, v0.16b, v0.16b" -march=armv8.2-a+dotprod+i8mm)
  add_kernel(dotprod kDotprod "sdot v0.4s, v0.16b, v0.16b" -march=armv8.2-a+dotprod)
  add_kernel(neon kNeon "")
  target_link_options(kernels INTERFACE $<$<PLATFORM_ID:Linux>:LINKER:-z,max-page-size=65536>)
endif()
add_kernel(portable kPortable "")
set_source_files_properties(csrc/kernels/targets/registry.cpp PROPERTIES COMPILE_DEFINITIONS "FASTGEMM_KERNELS=${descriptors}")

file(GLOB_RECURSE driver_sources CONFIGURE_DEPENDS
     csrc/base/*.cpp csrc/runtime/*.cpp csrc/weights/*.cpp csrc/output/*.cpp csrc/ops/*.cpp)
list(FILTER driver_sources EXCLUDE REGEX "/os_[a-z]+\\.cpp$")
add_library(driver OBJECT ${driver_sources} csrc/runtime/os_$<IF:$<PLATFORM_ID:Darwin>,macos,linux>.cpp)
# Pairing up the fields of small structs stalls the loads that follow.
target_compile_options(driver PRIVATE -fno-tree-slp-vectorize)

file(GLOB binding_sources CONFIGURE_DEPENDS csrc/bindings/*.cpp)
pybind11_add_module(_fastgemm ${binding_sources})
target_link_libraries(_fastgemm PRIVATE driver kernels Threads::Threads)

# One unit each: it builds faster, and lets the driver's small functions inline.
option(FASTGEMM_UNITY "Compile the driver and the bindings as one unit each" ON)
set_target_properties(driver _fastgemm PROPERTIES UNITY_BUILD ${FASTGEMM_UNITY} UNITY_BUILD_BATCH_SIZE 0)
install(TARGETS _fastgemm DESTINATION fastgemm)
