- id: squilla-check
  name: squilla check
  description: Stop stale or failed answers, secrets, and values that identify people from being committed in a notebook.
  entry: squilla check
  language: python
  types: [jupyter]
  require_serial: true
