// A client on node's http, https and http2 modules. See harness/clients.py for the commands.

import { createHash } from 'node:crypto';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import http from 'node:http';
import http2 from 'node:http2';
import https from 'node:https';
import { setTimeout as sleep } from 'node:timers/promises';

const CHUNK_SIZE = 64 << 10;
const FIRST_PART_SIZE = 1 << 20;

const [command, version, caFile, address, pause] = process.argv.slice(2);
if (command !== 'download') throw new Error(`unknown command ${command}`);
const url = new URL(address);
const ca = readFileSync(caFile);
const session = version === '2' ? http2.connect(url.origin, { ca }) : null;

async function get(headers = {}) {
  if (session) {
    const body = session.request({ ':path': url.pathname, ...headers });
    const [head] = await once(body, 'response');
    return { version: '2', status: head[':status'], tag: head.etag, body };
  }
  const request = (url.protocol === 'https:' ? https : http).get(url, { ca, headers });
  const [body] = await once(request, 'response');
  return { version: body.httpVersion, status: body.statusCode, tag: body.headers.etag, body };
}

// Reads the body, which continues the bytes in `start`, and prints the outcome.
async function finish(response, start = '') {
  const digest = createHash('sha256').update(start);
  let sincePause = 0;
  for await (const chunk of response.body) {
    digest.update(chunk);
    for (sincePause += chunk.length; sincePause >= CHUNK_SIZE; sincePause -= CHUNK_SIZE) {
      if (pause > 0) await sleep(Number(pause));
    }
  }
  console.log(response.version, String(response.status), digest.digest('hex'));
}

// Leaving the loop early cancels the response.
async function readFirstPart(response) {
  let start = Buffer.alloc(0);
  for await (const chunk of response.body) {
    start = Buffer.concat([start, chunk]);
    if (start.length >= FIRST_PART_SIZE) break;
  }
  return start;
}

const whole = await get();
await finish(whole);
const start = await readFirstPart(await get());
await finish(await get({ range: `bytes=${start.length}-`, 'if-range': whole.tag }), start);
await finish(await get({ 'if-none-match': whole.tag }));
session?.close();
