// Lists the calls that wait for a person. With a run's id and "yes" or "no", answers that run's call.
import { userInfo } from 'node:os';
import { Client } from 'handback/client';

const [runId, verdict, reason] = process.argv.slice(2);
const client = new Client();
const approvals = await client.approvals({ runId });

for (const it of approvals) console.log(it.runId, it.tool, JSON.stringify(it.input));
if (approvals.length === 0) console.log('Nothing is waiting.');
else if (verdict === 'yes' || verdict === 'no') {
  await client.answer(approvals[0], { approved: verdict === 'yes', reason, by: userInfo().username });
  console.log(`Answered the first with "${verdict}".`);
} else console.log('To answer: node approve.js RUN_ID yes|no [REASON]');
