// Opens a ticket for an order, and follows its run.
import { Client } from 'handback/client';

const [orderId = 'A-17', message = 'It arrived broken.'] = process.argv.slice(2);
const client = new Client();

const { runId } = await client.submit('support', { orderId, message }, { concurrencyKey: orderId });
console.log(`Run ${runId}`);
for await (const { index, value } of client.progress(runId)) console.log(`${index}. ${value}`);
console.log(await client.result(runId));
