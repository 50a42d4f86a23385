// A streaming Vercel AI SDK agent that knows nothing of Seatrial. It has its own tools over SQLite.
import { text } from "node:stream/consumers";
import { openai } from "@ai-sdk/openai";
import { stepCountIs, streamText, tool } from "ai";
import sqlite from "node-sqlite3-wasm";
import { z } from "zod";

const database = new sqlite.Database("gym.db");
const inputSchema = z.object({ member: z.string() });
const query = (sql) => tool({ inputSchema, execute: async ({ member }) => database.all(sql, member) });

const result = streamText({
  model: openai("gpt-5"),
  prompt: await text(process.stdin),
  tools: {
    list_visits: query("select * from visits where member = ?"),
    book_visit: query("insert into visits (member) values (?) returning *"),
  },
  stopWhen: stepCountIs(8),
});
console.log(await result.text);
