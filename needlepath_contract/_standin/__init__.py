"""A local server that follows the API with a simple lexical engine. It is not the vendor's engine.

It shares only the schema with the contract layer, so one mistake cannot make both agree.
"""
