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

add_library(kernels OBJECT csrc/kernels/registry.cpp)
# Kernels unroll and vectorize by pragma, which needs no OpenMP runtime; -O3 adds only size.
set(FASTGEMM_OPTIMIZE -O2 CACHE STRING "The optimization flag for kernels")
target_compile_options(kernels PRIVATE ${FASTGEMM_OPTIMIZE} -fopenmp-simd)
# By default GCC allocates registers loop by loop, and spills at the border of every tile.
target_compile_options(kernels PRIVATE $<$<CXX_COMPILER_ID:GNU>:-fira-region=one>)

# Instruction-set flags go on one file each.
function(add_kernel file)
  target_sources(kernels PRIVATE csrc/kernels/${file})
  set_source_files_properties(csrc/kernels/${file} PROPERTIES COMPILE_OPTIONS "${ARGN}")
endfunction()

add_kernel(portable.cpp)
include(CheckCXXSymbolExists)
check_cxx_symbol_exists(__x86_64__ "" FASTGEMM_X86)
check_cxx_symbol_exists(__aarch64__ "" FASTGEMM_ARM)
if(FASTGEMM_X86)
  add_kernel(x86/avx2.cpp -mavx2 -mfma)
  add_kernel(x86/avx_vnni.cpp -mavx2 -mfma -mavxvnni)
  # GCC 12 warns about its own AVX-512 headers.
  add_kernel(x86/avx512_vnni.cpp -mfma -mbmi2 -mavx512f -mavx512dq -mavx512bw -mavx512vl -mavx512vnni
             -Wno-uninitialized)
elseif(FASTGEMM_ARM)
  # GCC's first scheduling pass hoists loads until the tiles spill.
  target_compile_options(kernels PRIVATE $<$<CXX_COMPILER_ID:GNU>:-fno-schedule-insns>)
  add_kernel(arm/neon.cpp)
  add_kernel(arm/dotprod.cpp -march=armv8.2-a+dotprod)
  add_kernel(arm/i8mm.cpp -march=armv8.2-a+dotprod+i8mm)
  target_link_options(kernels INTERFACE $<$<PLATFORM_ID:Linux>:LINKER:-z,max-page-size=65536>)
endif()

file(GLOB driver_sources CONFIGURE_DEPENDS csrc/driver/*.cpp csrc/runtime/*.cpp)
add_library(driver OBJECT ${driver_sources})
# Pairing up the fields of small structs stalls the loads that follow.
target_compile_options(driver PRIVATE -fno-tree-slp-vectorize)

file(GLOB binding_sources CONFIGURE_DEPENDS csrc/bindings/*.cpp)
pybind11_add_module(_fastgemm ${binding_sources})
target_link_libraries(_fastgemm PRIVATE driver kernels Threads::Threads)

# One unit each: it builds faster, and lets the driver's small functions inline.
option(FASTGEMM_UNITY "Compile the driver and the bindings as one unit each" ON)
set_target_properties(driver _fastgemm PROPERTIES UNITY_BUILD ${FASTGEMM_UNITY} UNITY_BUILD_BATCH_SIZE 0)
install(TARGETS _fastgemm DESTINATION fastgemm)
