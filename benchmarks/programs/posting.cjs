// posting.cjs fetch|sdk QUESTION URL...: posts to each URL in turn, and prints each answer as it comes.
const [kind, question, ...urls] = process.argv.slice(2);

async function withFetch(url) {
  return (await fetch(url, { method: "POST", body: question })).text();
}

function sdk() {
  const { Anthropic } = require("@anthropic-ai/sdk");
  const client = new Anthropic({ baseURL: new URL(urls[0]).origin, apiKey: "benchmark-key-that-opens-nothing" });
  return async (url) => {
    const messages = [{ role: "user", content: url + question }];
    return (await client.messages.create({ model: "m", max_tokens: 9, messages })).content[0].text;
  };
}

async function main(ask) {
  for (const url of urls) console.log((await ask(url)).trim());
}

main(kind === "sdk" ? sdk() : withFetch);
