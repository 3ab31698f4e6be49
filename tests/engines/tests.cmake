# Against a real llama-server, and against SGLang's and vLLM's own definitions.
if(NOT COHORT_SANITIZE)
  cohort_pytest(engines-peers SLOW PATH engines)
endif()
