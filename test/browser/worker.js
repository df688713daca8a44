// The example's agent, with places to stop at. With DIRECT_CDP it drives a browser of its own, with no gate.
import { writeSync } from 'node:fs';
import { chromium } from 'playwright-core';
import { BrowserSession, defineMutation } from 'handback/browser';
import { defineEffect, Worker } from 'handback/worker';
import { placeOrderOptions, SHOP, signIn } from '../../examples/browser-agent/place-order.js';

const say = (msg, fields) => writeSync(1, `${JSON.stringify({ msg, ...fields })}\n`);

async function perform(page, { item }, { key }) {
  await page.goto(SHOP);
  await page.getByLabel('item').fill(item);
  await page.getByLabel('reference').fill(key);
  if (!process.env.FREEZE) return submit(page);
  // The command is sent at once on waking, before the SDK can notice anything and disconnect.
  const cdp = await page.context().newCDPSession(page);
  say('freezing');
  process.kill(process.pid, 'SIGSTOP');
  const expression =
    "fetch('/orders', { method: 'POST', body: new URLSearchParams({ item: 'zombie', reference: '" + key + "' }) })";
  return cdp.send('Runtime.evaluate', { expression, awaitPromise: true }).then(
    () => say('zombie tried', { got: 'through' }),
    () => say('zombie tried', { got: 'cut off' }),
  );
}

async function submit(page) {
  await page.getByRole('button', { name: 'Place order' }).click({ timeout: Number(process.env.CLICK_MS ?? 30_000) });
  return { id: await page.locator('[data-order]').getAttribute('data-order') };
}

const options = {
  ...placeOrderOptions,
  ...JSON.parse(process.env.EFFECT_OPTIONS),
  perform,
};
const { DIRECT_CDP } = process.env;
let signedIn;
const newTab = () =>
  (signedIn ??= chromium.connectOverCDP(DIRECT_CDP).then(async (browser) => {
    const page = await browser.contexts()[0].newPage();
    await signIn(page);
    return page;
  }));
if (DIRECT_CDP) await newTab();
const order = DIRECT_CDP
  ? defineEffect({
      ...options,
      perform: async (...args) => perform(await newTab(), ...args),
      lookup: async (...args) => options.lookup(await newTab(), ...args),
    })
  : defineMutation(options);

await new Worker({
  ...JSON.parse(process.env.WORKER_OPTIONS),
  effects: [order],
  runs: {
    async order(run, input) {
      if (DIRECT_CDP) return run.effect('order', order, input);
      const session = new BrowserSession(run);
      await session.step('sign in', signIn);
      return session.mutate('order', order, input);
    },
    async browse(run, { name }) {
      const session = new BrowserSession(run, { name });
      await session.step('sign in', signIn);
      await session.step('open tabs', async (page) => {
        await page.getByLabel('item').fill('half typed');
        await (await page.context().newPage()).goto(`${SHOP}/orders`);
      });
      // Work need not return a promise.
      await session.step('note the address', (page) => page.url());
      await run.waitForSignal('go on');
      const seen = await session.step('look', async (page) => ({
        typed: await page.getByLabel('item').inputValue(),
        tabs: page
          .context()
          .pages()
          .map((tab) => new URL(tab.url()).pathname)
          .sort(),
        cookies: (await page.context().cookies()).length,
      }));
      await session.release();
      await run.waitForSignal('end');
      return seen;
    },
  },
}).run();
process.exit(0);
