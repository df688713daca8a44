// A stand-in for a site with no API. It places an order for every form that it gets, repeats included.
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { text } from 'node:stream/consumers';

const escape = (value) => String(value).replace(/[&<>"]/g, (character) => `&#${character.charCodeAt(0)};`);
const form = (action, fields, button) =>
  `<form method="post" action="${action}">${fields.map((name) => `<label>${name} <input name="${name}"></label>`).join('')}<button>${button}</button></form>`;

/** `onOrder` runs when an order has been placed, and the page waits for it. */
export async function startShop({ port = 0, onOrder = () => {} } = {}) {
  const visitors = new Set();
  const orders = [];
  const row = ({ id, item, reference }) =>
    `<li data-order="${id}" data-reference="${escape(reference)}">${escape(item)}</li>`;

  const server = createServer(async (request, response) => {
    const route = `${request.method} ${request.url}`;
    const fields = Object.fromEntries(new URLSearchParams(await text(request)));
    const page = (body) => response.writeHead(200, { 'content-type': 'text/html' }).end(`<!doctype html>${body}`);
    if (route === 'POST /sign-in') {
      const cookie = `visitor=${randomUUID()}`;
      visitors.add(cookie);
      return response.writeHead(303, { 'set-cookie': cookie, location: '/' }).end();
    }
    if (!visitors.has(request.headers.cookie)) return page(form('/sign-in', ['user'], 'Sign in'));
    if (route === 'GET /orders') return page(`<h1>Orders</h1><ul>${orders.map(row).join('')}</ul>`);
    if (route !== 'POST /orders') return page(form('/orders', ['item', 'reference'], 'Place order'));
    const order = {
      id: `order-${orders.length + 1}`,
      item: fields.item,
      reference: fields.reference,
    };
    orders.push(order);
    await onOrder(order);
    return page(`<ul>${row(order)}</ul>`);
  });
  await once(server.listen(port, '127.0.0.1'), 'listening');
  const close = () => {
    server.closeAllConnections();
    return once(server.close(), 'close');
  };
  return {
    url: `http://127.0.0.1:${server.address().port}`,
    orders,
    visitors,
    close,
  };
}

if (process.argv[1] === import.meta.filename) {
  const { url } = await startShop({
    port: Number(process.env.PORT ?? 7431),
    onOrder: (order) => console.log(JSON.stringify(order)),
  });
  console.log(JSON.stringify({ msg: 'listening', url }));
}
