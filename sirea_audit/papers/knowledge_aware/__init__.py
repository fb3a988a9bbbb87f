"""The SIReA paper's five knowledge-aware networks: CFKG, CKE, KGAT, KGCN and KGIN.

`coded` turns a data set into integer arrays, `training` fits one of `networks` to them and keeps its
weights as plain arrays, and `frozen` scores from those arrays for `scoring`. `trained` is the entry point.
Only `networks` imports RecBole, so a model that comes from the cache never loads it.
"""
