"""Where a harm is largest: segments of users and items, found on one half and measured on the other."""
