"""The algorithms of "All the Cool Kids": popularity, item means, k-NN and FunkSVD, built on LensKit.

`algorithms` names them, `components` sets up LensKit's scorers, `trained` offers one through the model
protocol, and `bulk` scores the k-NN family for many users at once.
"""
