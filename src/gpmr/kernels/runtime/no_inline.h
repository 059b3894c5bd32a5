// Opens a long job. Inlining all that it calls would make its build many times slower.
#pragma once

#undef BULKY
#define BULKY OUT_OF_LINE
