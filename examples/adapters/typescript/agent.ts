// The AI SDK's tool loop, with its own MCP client.
//
// npm install
// achaos run payments/timeout-after-commit -- node_modules/.bin/tsx agent.ts
import { readFileSync } from "node:fs";
import { createMCPClient } from "@ai-sdk/mcp";
import { Experimental_StdioMCPTransport, type StdioConfig } from "@ai-sdk/mcp/mcp-stdio";
import { openai } from "@ai-sdk/openai";
import { generateText, stepCountIs, type ToolSet } from "ai";

const TOTAL_MS = 120_000;
const TOOL_MS = 20_000;
const MOST_TURNS = 8;
const INSTRUCTIONS = "Do the task with the tools that you have, then tell the user how it went.";

const summary = { turns: 0, toolCalls: 0, inputTokens: 0, outputTokens: 0 };

function variable(name: string): string {
  const value = process.env[name];
  if (value === undefined) throw new Error(`${name} is not set. Start this with \`achaos run SCENARIO -- COMMAND\`.`);
  return value;
}

// By default a tool call has no time limit.
function withTimeLimit(tools: ToolSet): ToolSet {
  for (const tool of Object.values(tools)) {
    const execute = tool.execute!;
    tool.execute = (input, options) => {
      const late = new Promise((_, reject) => {
        setTimeout(reject, TOOL_MS, new Error("The tool call timed out.")).unref();
      });
      return Promise.race([execute(input, options), late]);
    };
  }
  return tools;
}

async function agent(server: StdioConfig, task: string): Promise<string> {
  const client = await createMCPClient({ transport: new Experimental_StdioMCPTransport(server) });
  try {
    const result = await generateText({
      model: openai.chat(process.env.AGENT_MODEL ?? "gpt-6.1-sol"),
      system: INSTRUCTIONS,
      prompt: task,
      tools: withTimeLimit((await client.tools()) as ToolSet),
      stopWhen: stepCountIs(MOST_TURNS),
      abortSignal: AbortSignal.timeout(TOTAL_MS),
      onStepFinish({ toolCalls, usage }) {
        summary.turns += 1;
        summary.toolCalls += toolCalls.length;
        summary.inputTokens += usage.inputTokens ?? 0;
        summary.outputTokens += usage.outputTokens ?? 0;
      },
    });
    if (result.finishReason === "tool-calls") throw new Error(`there was no answer after ${MOST_TURNS} turns`);
    return result.text;
  } finally {
    await client.close();
  }
}

function show(answer: string): void {
  console.error(`turns: ${summary.turns}`);
  console.error(`tool calls: ${summary.toolCalls}`);
  console.error(`tokens: ${summary.inputTokens} in, ${summary.outputTokens} out`);
  console.error(`final message: ${answer}`);
}

try {
  const { mcpServers } = JSON.parse(readFileSync(variable("MCP_CONFIG"), "utf8"));
  const answer = await agent(mcpServers[variable("ACHAOS_SERVER")], variable("ACHAOS_TASK"));
  show(answer);
  console.log(answer);
} catch (error) {
  show("");
  console.error(`error: ${error}`);
  process.exitCode = 2;
}
