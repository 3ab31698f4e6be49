# cohort::parquet, which reads Parquet files as rows. It takes the system's Arrow, or else the C++
# libraries in a pyarrow folder, such as the one that cmake/setup.sh fetches.
set(COHORT_PYARROW "" CACHE PATH "The folder of pyarrow, for a system without Arrow")
set(cohort_pyarrow "${COHORT_PYARROW}")
if(NOT cohort_pyarrow)
  cohort_find(Parquet::parquet_shared Parquet)
  cmake_path(SET cohort_pyarrow NORMALIZE "${CMAKE_CURRENT_LIST_DIR}/../../build/arrow/pyarrow")
endif()

set(cohort_arrow Parquet::parquet_shared)
if(NOT TARGET ${cohort_arrow} AND NOT CMAKE_DISABLE_FIND_PACKAGE_Parquet)
  set(cohort_arrow cohort::pyarrow)
  # The wheel has no links without a version, so find_library would miss them.
  file(GLOB cohort_libraries "${cohort_pyarrow}/libarrow.so*" "${cohort_pyarrow}/libparquet.so*")
  if(cohort_libraries AND NOT TARGET ${cohort_arrow})
    add_library(${cohort_arrow} INTERFACE IMPORTED)
    target_include_directories(${cohort_arrow} INTERFACE "${cohort_pyarrow}/include")
    target_link_libraries(${cohort_arrow} INTERFACE ${cohort_libraries})
    # Its libparquet exports a copy of libcrypto. The system's must be loaded first, or libcurl's
    # TLS would run on parts of both.
    target_link_options(${cohort_arrow} INTERFACE
                        "LINKER:--push-state,--no-as-needed,${OPENSSL_CRYPTO_LIBRARY},--pop-state")
  endif()
endif()
cohort_component(parquet LINK cohort::io ${cohort_arrow}
                 NEEDS "Apache Arrow C++ with Parquet, or a pyarrow folder as COHORT_PYARROW")
