// The official OpenAI SDK at its defaults, set up by its own variables. Prints what each way of asking gave.
import OpenAI from "openai";

const client = new OpenAI();
const messages = [{ role: "user", content: "Hello" }];

async function joined(stream, piece) {
  let text = "";
  for await (const event of await stream) text += piece(event) ?? "";
  return text;
}

const ways = {
  chat: async (model) => (await client.chat.completions.create({ model, messages })).choices[0].message.content,
  responses: async (model) => (await client.responses.create({ model, input: messages })).output_text,
  chatStream: (model) =>
    joined(client.chat.completions.create({ model, messages, stream: true }), (e) => e.choices[0]?.delta.content),
  responsesStream: (model) =>
    joined(client.responses.create({ model, input: messages, stream: true }), (e) => e.delta),
};

const answers = {};
for (const question of process.argv.slice(2)) {
  const [way, model] = question.split(":");
  answers[question] = await ways[way](model).catch((error) => `${error.constructor.name} ${error.status}`);
}
console.log(JSON.stringify(answers));
