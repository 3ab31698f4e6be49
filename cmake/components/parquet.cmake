# cohort::parquet, which reads Parquet files as rows.
cohort_find(Parquet::parquet_shared Parquet)
cohort_component(parquet LINK cohort::io Parquet::parquet_shared
                 NEEDS "Apache Arrow C++ with Parquet")
