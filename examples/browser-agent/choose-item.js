const { MODEL, OPENAI_API_KEY, OPENAI_BASE_URL = 'https://api.openai.com/v1' } = process.env;
if (MODEL && !OPENAI_API_KEY) throw new Error('MODEL is set, so set OPENAI_API_KEY too.');

const CATALOG = ['paper', 'toner', 'coffee'];

/** With MODEL, a real model reads the request. Without, a script picks the item that it mentions. */
export async function chooseItem(request, signal) {
  let answer = request;
  if (MODEL) {
    const messages = [
      { role: 'system', content: `Name the one item that the user needs, out of: ${CATALOG.join(', ')}.` },
      { role: 'user', content: request },
    ];
    const response = await fetch(`${OPENAI_BASE_URL}/chat/completions`, {
      method: 'POST',
      headers: { authorization: `Bearer ${OPENAI_API_KEY}`, 'content-type': 'application/json' },
      body: JSON.stringify({ model: MODEL, messages }),
      signal,
    });
    if (!response.ok) throw new Error(`The model's API answered ${response.status}.`);
    answer = (await response.json()).choices[0].message.content;
  }
  const item = CATALOG.find((name) => answer.toLowerCase().includes(name));
  if (!item) throw new Error(`The shop has only ${CATALOG.join(', ')}.`);
  return item;
}
