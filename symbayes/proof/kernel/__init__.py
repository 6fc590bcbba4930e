"""The trusted core: `Step`, the inferences that build one, and the contexts in which they are checked."""
