// An agent on Anthropic's npm SDK. It streams its model's answers, and calls its one tool with fetch.
const { Anthropic } = require("@anthropic-ai/sdk");

async function main(question) {
  const client = new Anthropic({ baseURL: "https://model.test", apiKey: "fake" });
  const tools = [{ name: "weather", input_schema: { type: "object", properties: { city: { type: "string" } } } }];
  const messages = [{ role: "user", content: question }];
  for (;;) {
    const { content } = await client.messages.stream({ model: "m", max_tokens: 99, tools, messages }).finalMessage();
    const [block] = content;
    if (block.type === "text") return block.text;
    const answer = await fetch(`https://tool.test/weather?${new URLSearchParams(block.input)}`);
    const result = { type: "tool_result", tool_use_id: block.id, content: await answer.text() };
    messages.push({ role: "assistant", content }, { role: "user", content: [result] });
  }
}

main(process.argv[2]).then(console.log);
