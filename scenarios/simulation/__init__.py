"""The stand-ins of a run: simulated tools, the scripted model and the fault schedule."""
