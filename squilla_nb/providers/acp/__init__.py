"""An outside agent, such as Codex, as the model. It is a program that speaks the Agent Client Protocol."""
