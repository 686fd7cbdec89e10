# What the comparison tools need beyond the engine.
