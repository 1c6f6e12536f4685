"""The notebook layer: the only part that imports IPython or ipywidgets."""
