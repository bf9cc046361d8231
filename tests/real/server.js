// A server on the official TypeScript SDK: node server.js serve|reject
// With "reject" it speaks 2026-07-28 only. $DESCRIPTION describes its first tool.
import process from "node:process";

import { McpServer } from "@modelcontextprotocol/server";
import { serveStdio } from "@modelcontextprotocol/server/stdio";
import { z } from "zod";

const legacy = process.argv[2];
const description = process.env.DESCRIPTION ?? "Adds two numbers.";

serveStdio(
  () => {
    const server = new McpServer({ name: "sums", version: "1.0.0" }, { instructions: "Use add for sums." });
    server.registerTool("add", { description, inputSchema: z.object({ a: z.number(), b: z.number() }) }, ({ a, b }) => ({
      content: [{ type: "text", text: String(a + b) }],
    }));
    server.registerTool("hello", { description: "Greets." }, () => ({ content: [{ type: "text", text: "hello" }] }));
    return server;
  },
  { legacy },
);
