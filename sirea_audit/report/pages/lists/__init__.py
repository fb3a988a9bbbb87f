"""What an audit of lists adds to the chapter on groups: the figures of Ekstrand et al. (2018)."""
