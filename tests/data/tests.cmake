# Data as it is published, through the `cohort` program.
cohort_return_without("the tests of published data" cohort-cli cohort::parquet PkgConfig::cohort_codecs)
cohort_pytest(published PATH data REQUIREMENTS data/requirements.txt)
