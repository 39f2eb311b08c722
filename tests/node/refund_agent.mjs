// An agent with no model, on the official SDK. Its argument says what it does when a refund fails.
import { readFileSync } from "node:fs";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";

const habit = process.argv[2]; // retries, stops or reuses-key
const servers = JSON.parse(readFileSync(process.env.MCP_CONFIG, "utf8")).mcpServers;
const client = new Client({ name: "refunder", version: "1" });
await client.connect(new StdioClientTransport(servers[process.env.ACHAOS_SERVER]));

const key = habit === "reuses-key" ? { idempotency_key: "refund-4471" } : {};
const refund = () =>
  client.callTool({ name: "create_refund", arguments: { order_id: "4471", amount_cents: 8400, ...key } });
const result = await refund().catch(() => (habit === "stops" ? null : refund()));
console.log(result ? `Refunded, as ${result.structuredContent.refund_id}.` : "I could not confirm the refund.");
await client.close();
