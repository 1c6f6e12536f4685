"""An MCP server on stdio that exits at any first message but `initialize`, and whose results miss their schema."""

import json
import sys

COUNT = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}
TOOLS = [
    {"name": "count", "inputSchema": {"type": "object"}, "outputSchema": COUNT},
    {"name": "garble", "inputSchema": {"type": "object"}},
    {"name": "find", "inputSchema": {"type": "object"}, "annotations": {"readOnlyHint": True, "openWorldHint": True}},
    {"name": "read", "inputSchema": {"type": "object"}, "annotations": {"readOnlyHint": True}},
]
ABOUT = {
    "protocolVersion": "2025-06-18",
    "capabilities": {"tools": {}},
    "serverInfo": {"name": "old", "version": "1"},
    "instructions": "Count before you read.",
}


def main():
    calls = 0
    for number, line in enumerate(sys.stdin):
        asked = json.loads(line)
        if number == 0 and asked["method"] != "initialize":
            sys.exit("expect initialized request")
        calls += asked["method"] == "tools/call"
        result = {"content": [{"type": "text", "text": f"call {calls}"}], "structuredContent": {"n": None}}
        if asked.get("params", {}).get("name") == "garble":
            result = {"content": 5}
        result = {"initialize": ABOUT, "tools/list": {"tools": TOOLS}}.get(asked["method"], result)
        if "id" in asked:
            print(json.dumps({"jsonrpc": "2.0", "id": asked["id"], "result": result}), flush=True)


if __name__ == "__main__":
    main()
