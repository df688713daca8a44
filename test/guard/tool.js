// Writes a row for each refund, in the guard's transaction. With `hangs` it stops just before it would commit.
import express from 'express';
import { Guard, postgresRecords } from 'handback/guard';
import pg from 'pg';

const { port, url, postgres, hangs } = JSON.parse(process.argv[2]);
const guard = new Guard({ url, records: postgresRecords(new pg.Pool(postgres), { transaction: true }) });

express()
  .use('/refunds', guard.express)
  .post('/refunds', async (request, response) => {
    const { key, client } = guard.call(request);
    const { rows } = await client.query('INSERT INTO refunds (key) VALUES ($1) RETURNING id', [key]);
    console.log('wrote');
    if (!hangs) response.json(rows[0]);
  })
  .listen(port, '127.0.0.1', () => console.log('listening'));
