"""One module for each system. Each imports its library, so only `systems` should load them."""
