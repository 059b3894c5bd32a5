// Included first in a program for a GPU's long records; see compiler/core/lockstep.py.
#pragma once

#undef IN_LOCKSTEP
#define IN_LOCKSTEP true
