"""Times single operators against the runtime whose format they are in."""
