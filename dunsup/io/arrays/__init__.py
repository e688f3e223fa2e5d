"""Arrays in files, whichever format stores them.

`stored` is what a format provides, `choosing` picks an array of a group, `dense` and `compressed`
make pieces of it, and `bands` says where those are cut. `conventions` decodes what xarray and
netCDF wrote, and `cubes` goes to and from `xarray.DataArray`.
"""
