"""`saturate` and `watch`: is the GPU fed, and if not, why?"""
