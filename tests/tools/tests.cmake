# Against the official mcp package, and against Pydantic and jsonschema.
if(TARGET cohort-cli AND NOT COHORT_SANITIZE)
  cohort_pytest(tools SLOW PATH tools REQUIREMENTS tools/requirements.txt)
endif()
