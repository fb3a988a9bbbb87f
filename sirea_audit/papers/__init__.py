"""The reproductions of two papers: SIReA, and "All the Cool Kids".

Here are the papers' models (`knowledge_aware`, `classical`), public data sets (`datasets`) and analyses
(`analysis`). The gate needs none of it, and reaches it only through lazy exports of documented names.
"""
