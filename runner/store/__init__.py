"""Jobs as git refs, and the formats that are stored there."""
