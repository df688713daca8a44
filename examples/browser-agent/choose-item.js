const CATALOG = ['paper', 'toner', 'coffee'];

/** With OPENAI_API_KEY, a real model reads the request. Without, a script picks the item that it mentions. */
export async function chooseItem(request, signal) {
  const {
    OPENAI_API_KEY: key,
    OPENAI_BASE_URL: base = 'https://api.openai.com/v1',
    MODEL: model = 'gpt-4.1-mini',
  } = process.env;
  let answer = request;
  if (key) {
    const messages = [
      {
        role: 'system',
        content: `Name the one item that the user needs, out of: ${CATALOG.join(', ')}.`,
      },
      { role: 'user', content: request },
    ];
    const headers = {
      authorization: `Bearer ${key}`,
      'content-type': 'application/json',
    };
    const response = await fetch(`${base}/chat/completions`, {
      method: 'POST',
      headers,
      body: JSON.stringify({ model, messages }),
      signal,
    });
    if (!response.ok) throw new Error(`The model's API answered ${response.status}.`);
    answer = (await response.json()).choices[0].message.content;
  }
  const item = CATALOG.find((name) => answer.toLowerCase().includes(name));
  if (!item) throw new Error(`The shop has only ${CATALOG.join(', ')}.`);
  return item;
}
