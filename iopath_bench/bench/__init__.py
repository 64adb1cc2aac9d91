"""`bench`: how fast is this hardware on this work?"""
