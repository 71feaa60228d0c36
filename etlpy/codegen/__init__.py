"""The emitter that both targets share: typed values, formulas, loop nests and the kernel cache."""
