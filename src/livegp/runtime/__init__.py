"""An unattended run: from a source's rows, through one model per key, to outputs and a state that survives a kill."""
