# The server over plain HTTP, and under the Tinker SDK: the newest, and an old one.
if(NOT TARGET cohort-server)
  return()
endif()
cohort_pytest(server PATH server)
cohort_pytest(tinker PATH tinker REQUIREMENTS tinker/requirements.txt)
cohort_pytest(tinker-old PATH tinker-old REQUIREMENTS tinker-old/requirements.txt)
if(NOT COHORT_SANITIZE)
  cohort_pytest(cookbook PATH tinker/cookbook.py REQUIREMENTS tinker/requirements.txt)
  cohort_pytest(cookbook-learning SLOW PATH tinker/cookbook_learning.py
                REQUIREMENTS tinker/requirements.txt)
  cohort_pytest(tinker-examples SLOW PATH tinker/examples.py REQUIREMENTS tinker/requirements.txt)
endif()
