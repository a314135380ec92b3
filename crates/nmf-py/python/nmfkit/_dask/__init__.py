"""Jobs on Dask. Importing this package needs the extra `nmfkit[dask]`.

The engine sends each step of a job to the blocks as bytes, and merges their replies. These modules
only hold the blocks and move those bytes.
"""
