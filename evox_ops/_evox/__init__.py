"""What `patch_evox` puts into EvoX, besides the operators themselves.

An evaluation has *failed* if one of its costs is NaN or infinite.
"""
