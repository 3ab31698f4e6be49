// Reading and writing tensors in the safetensors format.
#pragma once

#include "cohort/io/safetensors/reader.hpp"
#include "cohort/io/safetensors/writer.hpp"
