"""The tensor library. The package `treadle` exports its public names."""
