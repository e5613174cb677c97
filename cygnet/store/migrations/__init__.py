"""Read formats 1 to 3 as the current format. Stored directories are never modified.

Those formats hold sentences where format 4 holds codes. The patterns in this package are the
sentences as they were stored, so they stay fixed when `cygnet.display` is reworded.
"""
