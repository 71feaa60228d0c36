"""What `fuse` does with the objects of pandas, xarray and Dask."""
