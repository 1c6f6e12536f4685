"""Reads saved notebooks for people other than their author: checks them, and makes reports. Nothing here runs code."""
