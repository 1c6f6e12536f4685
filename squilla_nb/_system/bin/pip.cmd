@"%SQUILLA_PYTHON%" -m pip %*
