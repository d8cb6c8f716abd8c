"""SmolLM3's chat template, with tool calls.

The publisher's template leaves past calls out of the history, after which the model writes new ones as plain
text. This one keeps the publisher's system block, less the date, which would void the cache at midnight.
"""

TEMPLATE = r"""
{#- The server reads turn markers wherever they stand, so a file that quotes one could forge a turn. -#}
{%- macro plain(text) -%}
    {{- (text or "") | replace("<|im_", "< |im_") | replace("</tool_response>", "< /tool_response>") -}}
{%- endmacro -%}

{{- "<|im_start|>system\n## Metadata\n\nKnowledge Cutoff Date: June 2025\nReasoning Mode: /no_think\n\n" -}}
{{- "## Custom Instructions\n\n" -}}
{%- if messages[0].role == "system" and messages[0].content -%}
    {{- plain(messages[0].content) + "\n\n" -}}
{%- else -%}
    {{- "You are a helpful AI assistant.\n\n" -}}
{%- endif -%}
{%- if tools -%}
    {{- "### Tools\n\nYou may call one or more functions to assist with the user query.\n" -}}
    {{- "You are provided with function signatures within <tools></tools> XML tags:\n\n<tools>\n" -}}
    {%- for tool in tools -%}
        {{- plain(tool.function | tojson) + "\n" -}}
    {%- endfor -%}
    {{- "</tools>\n\nFor each function call, return a json object with function name and arguments " -}}
    {{- "within <tool_call></tool_call> XML tags:\n<tool_call>\n" -}}
    {{- '{"name": <function-name>, "arguments": <args-json-object>}\n</tool_call>\n\n' -}}
{%- endif -%}
{{- "<|im_end|>\n" -}}

{%- for message in messages -%}
    {%- if message.role == "assistant" -%}
        {{- "<|im_start|>assistant\n<think>\n\n</think>\n" + plain(message.content) -}}
        {%- for call in message.tool_calls or [] -%}
            {%- set arguments = call.function.arguments -%}
            {{- "\n" if message.content or not loop.first else "" -}}
            {{- '<tool_call>\n{"name": "' + call.function.name + '", "arguments": ' -}}
            {{- plain(arguments if arguments is string else arguments | tojson) + "}\n</tool_call>" -}}
        {%- endfor -%}
        {{- "<|im_end|>\n" -}}
    {%- elif message.role != "system" or not loop.first -%}
        {#- The model expects turns to alternate, so all that comes between two replies shares one. -#}
        {%- set opens = loop.first or messages[loop.index0 - 1].role in ["assistant", "system"] -%}
        {{- "<|im_start|>user\n" if opens else "\n" -}}
        {%- if message.role == "tool" -%}
            {{- "<tool_response>\n" + plain(message.content) + "\n</tool_response>" -}}
        {%- else -%}
            {{- plain(message.content) -}}
        {%- endif -%}
        {{- "<|im_end|>\n" if loop.last or messages[loop.index0 + 1].role == "assistant" else "" -}}
    {%- endif -%}
{%- endfor -%}
{%- if add_generation_prompt -%}
    {{- "<|im_start|>assistant\n<think>\n\n</think>\n" -}}
{%- endif -%}
""".strip()
