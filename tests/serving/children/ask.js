// A command-line app on the official package. It takes the same flags as ask.py.
const OpenAI = require("openai");

const client = new OpenAI({ baseURL: process.env.OPENAI_BASE_URL });
const tools = [{ type: "function", name: "lookup", parameters: { type: "object", properties: {} }, strict: false }];
const has = (flag) => process.argv.includes(flag);

function overASocket(request) {
  const { ResponsesWS } = require("openai/resources/responses/ws");
  const socket = new ResponsesWS(client);
  return new Promise((resolve, reject) => {
    socket.on("response.completed", (event) => resolve(event.response));
    socket.on("error", reject);
    socket.send({ type: "response.create", ...request });
  }).finally(() => socket.close());
}

async function respond(request) {
  if (has("--socket")) return overASocket(request);
  if (!has("--stream")) return client.responses.create(request);
  let last;
  for await (const event of await client.responses.create({ ...request, stream: true })) last = event;
  return last.response;
}

async function ask(question) {
  const input = [{ role: "user", content: question }];
  for (let round = 0; round < 20; round++) {
    const { output } = await respond({ model: "gpt-5.5", input, tools });
    const calls = output.filter((item) => item.type === "function_call");
    if (!calls.length) return output.at(-1).content[0].text;
    input.push(...output);
    for (const call of has("--first-only") ? calls.slice(0, 1) : calls) {
      input.push({ type: "function_call_output", call_id: call.call_id, output: JSON.stringify("shipped") });
    }
  }
  throw new Error("too many rounds");
}

ask(process.argv[2]).then(console.log, (error) => {
  if (!has("--quiet")) throw error;
});
