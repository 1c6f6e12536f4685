"""The settings, the choice of model, the toolbox, and who approves."""
