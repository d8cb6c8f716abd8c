"""What SmolLM3's requests add to Chat Completions, where the server's own switches fall short."""

import json
from dataclasses import replace

from tenuto.core.model import Request
from tenuto.models.adapter import Post
from tenuto.models.chat import ChatModel

# Allowed more than one call, it guesses at their arguments and goes on until the output cap.
# `parallel_tool_calls: false` doesn't stop that.
_ONE_CALL = {"stop": ["\n</tool_call>"]}
# `tool_choice: none` only turns the server's parser off, and the model then writes its call as the summary.
_NO_CALL = {"logit_bias": [["<tool_call>", False], ['{"', False]]}


class SmolChat(ChatModel):
    def write(self, request: Request, stream: bool) -> Post:
        post = super().write(request, stream)
        fields = json.dumps({"temperature": 0, **(_NO_CALL if request.text_only else _ONE_CALL)}).encode()
        return replace(post, body=fields[:-1] + b"," + post.body[1:])
