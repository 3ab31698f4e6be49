// Parquet, for builds that found Apache Arrow.
#pragma once

#include "cohort/data/read.hpp"

namespace cohort::cli {

/// For `ReadOptions::parquet`. Without Arrow it is empty, and reading a Parquet file says why.
RowOpener parquet_opener();

}  // namespace cohort::cli
