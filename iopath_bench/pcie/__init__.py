"""`check-links`: does every GPU, drive and NIC have the link that it should?"""
