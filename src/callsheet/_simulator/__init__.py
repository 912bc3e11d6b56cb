"""The simulated model: script parts, the strategy of scripts, and request to response. No I/O."""
