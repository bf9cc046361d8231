// The official TypeScript client: node client.js ERA CALLS COMMAND…|URL
// Prints, as JSON, what it is shown and what each of CALLS ([[tool, arguments], …]) returns.
// The call ["approve"] runs `rugstop approve --yes` and waits to be told of the new list.
// The guard's questions are noted in "asked" and get $ANSWERS in turn: "once", "connection" or "no". After those, "once".
import { execFileSync } from "node:child_process";
import process from "node:process";
import { URL } from "node:url";

import { Client, SSEClientTransport, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";

const [era, calls, command, ...args] = process.argv.slice(2);
let onChanged = () => {};
const client = new Client(
  { name: "typescript", version: "1" },
  {
    versionNegotiation: { mode: era === "legacy" ? "legacy" : "auto" },
    capabilities: { sampling: {}, elicitation: {}, roots: {} },
    listChanged: { tools: { onChanged: (error, tools) => onChanged(tools) } },
  },
);
client.setRequestHandler("roots/list", () => ({ roots: [] }));
const [asked, answers] = [[], (process.env.ANSWERS ?? "").split(" ")];
client.setRequestHandler("elicitation/create", ({ params }) => {
  if (!params.message.startsWith("rugstop:")) return { action: "decline" };
  asked.push(params.message);
  const allow = answers.shift() || "once";
  return allow === "no" ? { action: "decline" } : { action: "accept", content: { allow } };
});
client.setRequestHandler("sampling/createMessage", () => ({
  model: "none",
  role: "assistant",
  content: { type: "text", text: "sampled" },
}));
const Remote = command.endsWith("/sse") ? SSEClientTransport : StreamableHTTPClientTransport;
await client.connect(
  command.startsWith("http") ? new Remote(new URL(command)) : new StdioClientTransport({ command, args, env: process.env }),
);

const { tools } = await client.listTools();
const results = [];
for (const [name, values] of JSON.parse(calls)) {
  if (name === "approve") {
    const changed = new Promise((resolve) => (onChanged = resolve));
    execFileSync("rugstop", ["approve", "--yes"]);
    results.push((await changed).map((tool) => tool.name));
  } else {
    const { content, isError } = await client.callTool({ name, arguments: values });
    results.push(isError ? "refused" : content);
  }
}
const revision = client.getNegotiatedProtocolVersion();
process.stdout.write(JSON.stringify({ revision, instructions: client.getInstructions(), tools, results, asked }));
await client.close();
