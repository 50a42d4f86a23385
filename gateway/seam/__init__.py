"""The model proxy as a seam for the tools that an agent keeps to itself.

`calls.py` takes each call from the model's reply through the gateway, and its result from the agent's next request.
`history.py` keeps what the model is shown in step with what the gateway decided.
"""
