import { githubComment, githubIssue, githubPullRequest } from 'handback/providers';
import { checkProvider } from 'handback/providers/conformance';
import { describeWith } from '../support/programs.js';
import { effectOf } from './support/calls.js';
import { startFront } from './support/front.js';
import { PAGE_SIZE, startGitea } from './support/gitea.js';
import { describeStories, killStories } from './support/stories.js';

const repo = 'bot/app';
const REPO = `/repos/${repo}`;

// Gitea is slow to make this many pull requests, and pages by number where GitHub can page by cursor.
it("githubPullRequest passes the conformance kit, against a stand-in with GitHub's links", async () => {
  const pulls = [];
  const user = { login: 'bot' };
  const { url: baseUrl } = await startFront(({ method, path, query, body }) => {
    if (path === '/user') return { body: user };
    if (path !== `${REPO}/pulls`) return { status: 404 };
    if (method === 'POST') {
      const number = pulls.length + 1;
      pulls.unshift({ ...JSON.parse(body), id: 100 + number, number, user, created_at: new Date().toISOString() });
      return { status: 201, body: pulls[0] };
    }
    const after = Number(query.get('after') ?? Infinity);
    const rest = pulls.filter(({ id, head }) => id < after && `bot:${head}` === query.get('head'));
    query.set('after', rest[PAGE_SIZE - 1]?.id);
    const link = `</repositories/7/pulls?page=1>; rel="prev", </repositories/7/pulls?${query}>; rel="next"`;
    return { body: rest.slice(0, PAGE_SIZE), headers: rest.length > PAGE_SIZE ? { link } : {} };
  });
  const token = 'ghp_standin0123456789';
  const idsFor = (key) => pulls.filter(({ body }) => body.includes(key)).map(({ id }) => id);
  const { skipped } = await checkProvider({
    definition: githubPullRequest({ token, baseUrl }),
    input: { repo, title: 'Fix it', head: 'fix', base: 'main' },
    harness: { idsFor, pageSize: PAGE_SIZE, secrets: [token] },
  });
  expect(Object.keys(skipped)).toEqual(['is deduplicated, if it says so']);
});

describeWith('gitea', 'the GitHub effects, against Gitea', () => {
  let gitea, front, options;
  let branches = 0;

  beforeAll(async () => {
    gitea = await startGitea();
    await gitea.api('POST', '/user/repos', { name: 'app', auto_init: true, default_branch: 'main' });
    await gitea.api('POST', `${REPO}/issues`, { title: 'To comment on' });
    await gitea.api('POST', `${REPO}/contents/change`, { content: btoa('new'), new_branch: 'change' });
    const stranger = { username: 'eve', email: 'eve@example.test', password: 'eve-password' };
    await gitea.api('POST', '/admin/users', { ...stranger, must_change_password: false });
  });

  beforeEach(async () => {
    front = await gitea.front();
    options = { token: gitea.token, baseUrl: front.baseUrl };
  });

  async function pullRequestInput() {
    const head = `feature/${++branches}`;
    await gitea.api('POST', `${REPO}/branches`, { new_branch_name: head, old_ref_name: 'change' });
    return { repo, title: 'Fix it', head, base: 'main' };
  }

  const KINDS = {
    githubIssue: { define: githubIssue, list: 'issues', input: () => ({ repo, title: 'It broke', body: 'Details' }) },
    githubComment: { define: githubComment, list: 'issues/1/comments', input: () => ({ repo, number: 1, body: 'Hi' }) },
    githubPullRequest: { define: githubPullRequest, list: 'pulls', input: pullRequestInput },
  };
  const objectsFor = async ({ list }, key) =>
    (await gitea.list(`${REPO}/${list}`)).filter((it) => it.body.includes(key));
  const idsOf = (kind) => async (key) => (await objectsFor(kind, key)).map(({ id }) => id);

  it.each(['githubIssue', 'githubComment'])('%s passes the conformance kit', async (name) => {
    const { define, input } = KINDS[name];
    const harness = { idsFor: idsOf(KINDS[name]), pageSize: PAGE_SIZE, secrets: [gitea.token] };
    const { skipped } = await checkProvider({ definition: define(options), input, harness });
    expect(Object.keys(skipped)).toEqual(['is deduplicated, if it says so']);
  });

  it('finds an issue that has since been closed and added to', async () => {
    const effect = effectOf(githubIssue(options), { repo, title: 'Closed soon' });
    const result = await effect.perform();
    const body = `<!-- handback:${effect.key} -->\n\nEdit: not a bug.`;
    await gitea.api('PATCH', `${REPO}/issues/${result.number}`, { state: 'closed', body });
    expect(await effect.lookUp()).toMatchObject({ status: 'succeeded', result });
  });

  it('is not fooled by a marker that somebody else wrote, or that we quoted', async () => {
    const effect = effectOf(githubComment(options), { repo, number: 1, body: 'Ours' });
    const body = `<!-- handback:${effect.key} -->`;
    await gitea.api('POST', `${REPO}/issues/1/comments`, { body }, { sudo: 'eve' });
    await effectOf(githubComment(options), { repo, number: 1, body: `> ${body}` }).perform();
    expect((await effect.lookUp()).status).toBe('absent');
    const result = await effect.perform();
    expect(await effect.lookUp()).toMatchObject({ status: 'succeeded', result });
  });

  it("asks for `author` if the token may not read its own login, as an app's may not", async () => {
    const input = { repo, title: 'From an app' };
    const effect = effectOf(githubIssue(options), input);
    await effect.perform();
    front.readsGet = ({ path }) => (path.endsWith('/user') ? { status: 403, body: {} } : undefined);
    expect(await effect.lookUp()).toMatchObject({
      status: 'inconclusive',
      error: expect.stringMatching(/Set "author"/),
    });
    expect((await effectOf(githubIssue({ ...options, author: 'Bot' }), input, effect).lookUp()).status).toBe(
      'succeeded',
    );
  });

  it('takes a 404 for a refusal of a write, but for no proof of absence', async () => {
    const effect = effectOf(githubIssue(options), { repo: 'bot/hidden', title: 'Lost' });
    expect(await effect.failure()).toMatchObject({ name: 'Rejected', code: 'HTTP_404' });
    expect((await effect.lookUp()).status).toBe('inconclusive');
  });

  it("does not take another effect's pull request from the same branch for its own", async () => {
    const input = await pullRequestInput();
    await effectOf(githubPullRequest(options), input).perform();
    const second = effectOf(githubPullRequest(options), input);
    expect(await second.failure()).toMatchObject({
      name: 'Rejected',
      message: expect.stringMatching(/already exists/),
    });
    expect((await second.lookUp()).status).toBe('absent');
    expect(front.reads[0].query.get('head')).toBe(`bot:${input.head}`);
  });

  it.each([{ repo: 'bot/..' }, { repo: 'bot/app/issues' }, { repo, number: '..' }, { repo, body: 7 }])(
    'sends nothing for %j',
    async (fields) => {
      const error = await effectOf(githubComment(options), { number: 1, body: 'Hi', ...fields }).failure();
      expect(error).toMatchObject({ name: 'Rejected', code: 'INVALID_INPUT' });
      expect(front.writes).toEqual([]);
    },
  );

  const storiesOf = ([factory, kind]) =>
    killStories(factory, async () => {
      const front = await gitea.front();
      const { baseUrl } = front;
      const provider = { baseUrl, answers: 'github', headers: { authorization: `Bearer ${gitea.token}` } };
      async function resultFor(key) {
        const [{ id, number, html_url }] = await objectsFor(kind, key);
        return { id, number, url: html_url };
      }
      const effect = { factory, options: { token: gitea.token, baseUrl }, input: await kind.input() };
      return { ...effect, front, gateway: { provider, options: {} }, idsFor: idsOf(kind), resultFor };
    });
  describeStories(Object.assign({}, ...Object.entries(KINDS).map(storiesOf)));
});
