# Pages of the manual, run as they are printed. Their Python needs pyarrow.
if(TARGET cohort-server AND TARGET cohort::parquet AND NOT COHORT_SANITIZE)
  cohort_pytest(manual PATH manual REQUIREMENTS data/requirements.txt)
endif()
