import { defineMutation } from 'handback/browser';
import { absent, found, inconclusive } from 'handback/worker';

export const SHOP = process.env.SHOP_URL ?? 'http://127.0.0.1:7431';

export const placeOrderOptions = {
  name: 'shop.order',
  timeoutMs: 15_000,
  // The gate cuts off a worker that has lost its claim, so the only thing still to land is a request already sent.
  settleMs: 2000,
  manualCheck: `Sign in at ${SHOP}, open /orders, and look for the effect's key as an order's reference.`,

  async perform(page, { item }, { key }) {
    await page.goto(SHOP);
    await page.getByLabel('item').fill(item);
    await page.getByLabel('reference').fill(key);
    await page.getByRole('button', { name: 'Place order' }).click();
    return {
      id: await page.locator('[data-order]').getAttribute('data-order'),
    };
  },

  async lookup(page, _input, { key }) {
    await page.goto(`${SHOP}/orders`);
    // An error page or a sign-in form lists no orders either.
    if ((await page.getByRole('heading', { name: 'Orders' }).count()) === 0)
      return inconclusive('That is not the list.');
    const order = page.locator(`[data-reference="${key}"]`).first();
    return (await order.count()) > 0 ? found({ id: await order.getAttribute('data-order') }) : absent();
  },
};

export const placeOrder = defineMutation(placeOrderOptions);

export async function signIn(page) {
  await page.goto(SHOP);
  // A step can run twice, and the first time may have got this far.
  if ((await page.getByLabel('user').count()) === 0) return;
  await page.getByLabel('user').fill('agent');
  await page.getByRole('button', { name: 'Sign in' }).click();
  await page.getByLabel('item').waitFor();
}
