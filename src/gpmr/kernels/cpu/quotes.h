// The host's entry point to formats/quotes.h, which io/csv/quotes.py calls whatever the device is.
#pragma once
#include "formats/quotes.h"

namespace gpmr {

extern "C" void gpmr_scan_quotes(QuoteScan* asked) {
  QuoteScan scan = *asked;
  scan.run();
  *asked = scan;
}

}  // namespace gpmr
