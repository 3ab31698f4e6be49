# Users' programs, commands and calls, as they were written against each release.
if(NOT TARGET cohort-server OR COHORT_SANITIZE)
  return()
endif()
cohort_pytest(released PATH released WITH_SLOW_CASES)
