"""Ways in which the record moves too little to fix the law."""
