"""Adapters for agent frameworks, one module each. Each needs the extra of the same name.

An adapter only converts: it shows the framework's messages to a `Trimmer` as dicts, and puts the
new texts into copies of them. The copies go to the model, and the stored history is not touched.
"""
