"""The compiler's core: values, the C++ emitter, the registries of functions and types, advice."""
