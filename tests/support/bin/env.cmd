@set
