// Included in a program that keeps a block of sums in registers. On a GPU half as many threads then
// run at once, with twice the registers each.
#pragma once

#undef MAP_BLOCKS_AT_ONCE
#define MAP_BLOCKS_AT_ONCE 1
