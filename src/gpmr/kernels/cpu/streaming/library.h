// All that streaming/native.py loads, as one build.
#pragma once
#include "cpu/streaming/aggregate.h"
#include "cpu/streaming/merging.h"
