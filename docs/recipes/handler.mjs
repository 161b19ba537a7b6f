import { createServer } from "node:http";
import { text } from "node:stream/consumers";

async function ringlimit(route, question) {
  const answer = await fetch(`http://127.0.0.1:8080/${route}`, { method: "POST", body: JSON.stringify(question) });
  if (!answer.ok) throw new Error(await answer.text());
  return answer.status === 200 && answer.json();
}

async function handle(request, response) {
  const { status, headers, ticket } = await ringlimit("decide", {
    ip: request.socket.remoteAddress, key: request.headers["x-api-key"] ?? "",
    method: request.method, path: request.url, amounts: { tokens: 4000 },
  });
  response.writeHead(status, headers);
  let tokens = 0;
  try {
    const words = status === 200 ? (await text(request)).match(/\S+/g) : null; // Your model goes here.
    for (const word of words ?? []) {
      tokens += 1;
      response.write(`${word}\n`);
    }
  } finally {
    if (ticket) await ringlimit("settle", { ticket, amounts: { tokens } });
  }
  response.end();
}

createServer((request, response) => {
  handle(request, response).catch((error) => (console.error(error), response.destroy()));
}).listen(3000, "127.0.0.1");
