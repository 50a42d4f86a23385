// An agent in Node, with no dependencies: the request on stdin, the answer on stdout.
import { text } from "node:stream/consumers";

const env = process.env;
const headers = { authorization: `Bearer ${env.SEATRIAL_RUN_TOKEN}`, "content-type": "application/json" };
const post = (url, body) => fetch(url, { method: "POST", headers, body });

const { tools } = await (await fetch(env.SEATRIAL_TOOLS_URL, { headers })).json();
const messages = [
  { role: "system", content: env.SEATRIAL_INSTRUCTIONS },
  ...JSON.parse(env.SEATRIAL_HISTORY).map(({ role, text }) => ({ role, content: text })),
  { role: "user", content: await text(process.stdin) },
];

for (let step = 0; step < 20; step++) {
  const request = {
    model: env.MODEL ?? "gpt-4o-mini",
    messages,
    tools: tools.map((tool) => ({ type: "function", function: tool })),
  };
  const response = await post(`${env.OPENAI_BASE_URL}/chat/completions`, JSON.stringify(request));
  const { message } = (await response.json()).choices[0];
  messages.push(message);
  if (!message.tool_calls?.length) break;
  for (const { id, function: call } of message.tool_calls) {
    const result = await post(`${env.SEATRIAL_TOOLS_URL}/${encodeURIComponent(call.name)}`, call.arguments);
    messages.push({ role: "tool", tool_call_id: id, content: await result.text() });
  }
}

const last = messages.at(-1);
console.log(last.role === "assistant" ? last.content : "I could not finish this.");
