"""The compiler's own vocabulary: values, the C++ emitter, and the errors that refuse code."""
