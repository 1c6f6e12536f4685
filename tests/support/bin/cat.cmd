@type %*
