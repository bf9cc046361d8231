// About the cheapest MCP server that Node can be: node cheapest.js PORT (for benches/proxy.py)
import { createServer } from "node:http";
import process from "node:process";

const tool = { name: "get_order", description: "Looks up an order.", inputSchema: { type: "object", properties: { id: { type: "string" } } } };
const results = {
  initialize: { protocolVersion: "2025-11-25", capabilities: { tools: {} }, serverInfo: { name: "bench", version: "1" } },
  "tools/list": { tools: [tool] },
  "tools/call": { content: [{ type: "text", text: "Order 42 was shipped on Monday." }] },
};

createServer((request, response) => {
  if (request.method === "GET") return response.writeHead(200, { "Content-Type": "text/event-stream" }).flushHeaders();
  let body = "";
  request.on("data", (chunk) => (body += chunk));
  request.on("end", () => {
    const { id, method } = JSON.parse(body || "{}");
    response.statusCode = id === undefined ? 202 : 200;
    response.setHeader("Content-Type", "application/json");
    response.end(id === undefined ? "" : JSON.stringify({ jsonrpc: "2.0", id, result: results[method] }));
  });
}).listen(Number(process.argv[2]), "127.0.0.1");
