"""`audit` and `suite`: is this node fit to deploy?"""
