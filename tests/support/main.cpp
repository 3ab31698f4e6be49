// The entry point of the test programs, where Catch2 is installed without one.
#define CATCH_CONFIG_MAIN
#include <catch2/catch.hpp>
