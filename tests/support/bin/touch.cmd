@type nul > %1
