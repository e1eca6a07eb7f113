def symmetries(case): return []
