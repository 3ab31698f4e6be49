// The only file of the trainer that compiles Arrow's headers.
#include "parquet.hpp"

#ifdef COHORT_WITH_PARQUET
#include "cohort/data/parquet.hpp"
#endif

namespace cohort::cli {

RowOpener parquet_opener() {
#ifdef COHORT_WITH_PARQUET
  return open_parquet;
#else
  return {};
#endif
}

}  // namespace cohort::cli
