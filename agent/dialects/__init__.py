"""The providers' wire formats, shared by the reference agent, the model proxy and the transcript readers."""

from seatrial.agent.dialects.chat import Chat
from seatrial.agent.dialects.messages import Messages
from seatrial.agent.dialects.responses import Responses

CHAT, RESPONSES, MESSAGES = Chat(), Responses(), Messages()
