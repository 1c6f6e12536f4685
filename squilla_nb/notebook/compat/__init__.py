"""What the notebook layer needs only for the records of earlier releases. Its results must never change."""
