// Included first in a long program, whose build would be many times slower if it inlined all that
// it calls.
#pragma once

#undef BULKY
#define BULKY OUT_OF_LINE
