"""`storage`: what can this storage deliver?"""
